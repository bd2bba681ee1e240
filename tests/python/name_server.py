"""A DNS server on loopback, which knows one name."""

import contextlib

import dnslib
import dnslib.server

NAME = "sumac.test"


class Zone:
    def __init__(self):
        self.addresses = []

    def resolve(self, request, handler):
        reply = request.reply()
        if request.q.qname != NAME:
            reply.header.rcode = dnslib.RCODE.NXDOMAIN
        elif request.q.qtype == dnslib.QTYPE.A:
            for address in self.addresses:
                reply.add_answer(dnslib.RR(NAME, rdata=dnslib.A(address)))
        return reply


@contextlib.contextmanager
def name_server():
    """Gives a Zone, whose `host` is the name as a target takes it."""
    zone = Zone()
    silent = dnslib.server.DNSLogger(logf=lambda line: None)
    server = dnslib.server.DNSServer(zone, "127.0.0.1", 0, logger=silent)
    zone.host = f"dns://127.0.0.1:{server.server.server_address[1]}/{NAME}"
    server.start_thread()
    try:
        yield zone
    finally:
        server.stop()
        server.server.server_close()
