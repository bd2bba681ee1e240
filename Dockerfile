# The server and the command line in a small image. docs/install.md says how to build and run it.

# Any Debian or Ubuntu will do to build, and any image with glibc 2.28 or later to run.
ARG BUILD_IMAGE=debian:12-slim
ARG RUNTIME_IMAGE=debian:12-slim

FROM ${BUILD_IMAGE} AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
# ON adds the GPU kernels. The CUDA runtime is linked in, so the runtime image stays the same.
ARG CUDA=OFF
# From a T4 to Blackwell. A GPU without code of its own would compile the kernels at every start.
ARG CUDA_ARCHITECTURES="75;80;90;100;120"
ARG CMAKE_BUILD_PARALLEL_LEVEL
ARG SUMAC_MICROMAMBA_RELEASES
# The cache holds the toolchain and compiled objects. The secret is optional: the authorities to trust
# behind a proxy that opens TLS.
RUN --mount=type=cache,id=sumac,target=/cache,sharing=locked \
    --mount=type=secret,id=ca-bundle \
    set -eu; \
    ln -s /cache/env .env; \
    export CONDA_PKGS_DIRS=/cache/conda CCACHE_DIR=/cache/ccache; \
    export SUMAC_CMAKE_ARGS="-DSUMAC_BUILD_TESTS=OFF -DSUMAC_CUDA=$CUDA"; \
    SUMAC_CMAKE_ARGS="$SUMAC_CMAKE_ARGS -DSUMAC_CUDA_ARCHITECTURES=$CUDA_ARCHITECTURES"; \
    if [ -s /run/secrets/ca-bundle ]; then \
      export CURL_CA_BUNDLE=/run/secrets/ca-bundle; \
      export MAMBA_SSL_VERIFY="$CURL_CA_BUNDLE" CONDA_SSL_VERIFY="$CURL_CA_BUNDLE"; \
    fi; \
    case $CUDA in \
      ON) ./run install-cuda ;; \
      OFF) ;; \
      *) echo "CUDA is '$CUDA'; use ON or OFF" >&2; exit 1 ;; \
    esac; \
    archive=$(./run package --no-wheels); \
    mkdir /opt/sumac; \
    tar -xzf "$archive" -C /opt/sumac --strip-components=1; \
    rm -rf build dist

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="Sumac" \
      org.opencontainers.image.description="A gRPC service that reduces tensors along any axes"
# For `sumac --tls`. gRPC looks here if the base image has no authorities of its own.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/ca-bundle.pem
COPY --from=build /opt/sumac /opt/sumac
# NVIDIA's runtime registers the driver with the loader. GKE only mounts it, in /usr/local/nvidia.
ENV PATH=/opt/sumac/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib \
    SUMAC_LISTEN=0.0.0.0:50051 \
    SUMAC_METRICS_LISTEN=0.0.0.0:9464 \
    SUMAC_HEALTH_LISTEN=127.0.0.1:50052 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 50051 9464
# It asks the health port, which speaks plain text whatever protects the other.
HEALTHCHECK --interval=10s --timeout=10s --start-period=30s CMD ["sumac", "health"]
ENTRYPOINT ["sumac-server"]
