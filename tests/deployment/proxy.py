"""A small HTTP proxy, as a plant has one: `python proxy.py ALLOWED_HOST:PORT...`."""

import asyncio
import sys


async def pass_on(reader, writer):
    try:
        while chunk := await reader.read(2**16):
            writer.write(chunk)
            await writer.drain()
    finally:
        writer.close()


async def tunnel(reader, writer):
    method, target, _ = (await reader.readuntil(b"\r\n\r\n")).decode().split(" ", 2)
    print(method, target, flush=True)
    if method != "CONNECT" or target not in sys.argv[1:]:
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        writer.close()
        return
    far_reader, far_writer = await asyncio.open_connection(*target.split(":"))
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    both = pass_on(reader, far_writer), pass_on(far_reader, writer)
    await asyncio.gather(*both, return_exceptions=True)


async def serve():
    await (await asyncio.start_server(tunnel, "proxy.example", 3128)).serve_forever()


if __name__ == "__main__":
    asyncio.run(serve())
