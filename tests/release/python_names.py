"""Prints the facts of whichever package `import sumac` gives, for surface.py."""

import dataclasses
import inspect
import typing

import sumac
import sumac.dask


def of_function(name, function):
    parameters = inspect.signature(function).parameters.values()
    required = []
    for place, parameter in enumerate(parameters):
        if parameter.kind == parameter.VAR_KEYWORD:
            for options in typing.get_args(parameter.annotation):
                yield from (f"{name} takes {option}=" for option in options.__optional_keys__)
            continue
        if parameter.kind == parameter.VAR_POSITIONAL:
            continue
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{name} takes {parameter.name} in place {place}"
        if parameter.kind != parameter.POSITIONAL_ONLY:
            yield f"{name} takes {parameter.name}="
        if parameter.default is parameter.empty:
            required.append(parameter.name)
        else:
            yield f"{name} has {parameter.name}={parameter.default!r}"
    yield f"{name} requires {required}{', and is awaited' * inspect.iscoroutinefunction(function)}"


def of_class(name, kind):
    for base in kind.__mro__[1:]:
        if base.__module__ == "builtins" or base.__name__ in sumac.__all__:
            yield f"{name} is a {base.__name__}"
    if issubclass(kind, sumac.SumacError):
        yield f"{name} has the code {kind.code.name}"
    elif dataclasses.is_dataclass(kind) or inspect.isfunction(kind.__init__):
        yield from of_function(name, kind.__init__)
    yield from (
        f"{name} has {field} in place {i}" for i, field in enumerate(getattr(kind, "_fields", ()))
    )
    ours = [base for base in kind.__mro__ if base.__module__.startswith("sumac")]
    for member in {m for base in ours for m in [*vars(base), *inspect.get_annotations(base)]}:
        value = getattr(kind, member, None)
        special = member in ("__enter__", "__aenter__", "__getitem__", "__len__")
        if special or not member.startswith("_"):
            yield f"{name}.{member}"
            if inspect.isfunction(value) and not special:
                yield from of_function(f"{name}.{member}", value)


for module in sumac, sumac.dask:
    for short in module.__all__:
        name, value = f"{module.__name__}.{short}", getattr(module, short)
        if inspect.isclass(value):
            print(name, *of_class(name, value), sep="\n")
        elif inspect.isfunction(value):
            print(name, *of_function(name, value), sep="\n")
        else:
            print(f"{name} = {value!r}")
