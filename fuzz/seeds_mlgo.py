"""Seeds for fuzz/mlgo.c, whose first byte picks the form."""

from collections.abc import Iterator

from support.mlgo import TYPES, frame, line, spec


def seeds() -> Iterator[bytes]:
    pair = [spec("b", "uint8_t", [3]), spec('é"\n', "float", [1, 2], port=-7)]
    for name in TYPES:
        yield b"\0" + line(spec("a", name, [2, 0, 3]))
    yield b"\0" + line(pair)
    yield b"\0" + line([{"logging_name": "d", "tensor_spec": one} for one in pair])

    header = line({"features": pair, "score": spec("s", "int8_t", []), "advice": spec("a")})
    row = b'{"observation":0}\n' + b"\n" * 12 + b'{"outcome":0}\nx\n'
    contexts = [b'{"context":"f"}\n', b'{"context": "\\u0001\\ud83d\\ude00"}\n', header]
    yield b"\1" + header + b"".join(context + row for context in contexts)
    yield b"\1" + line({"features": []}) + b'{ "observation" : 1.0 }\n\n'

    yield b"\2" + frame(line({"features": pair}) + bytes(11) + b"\n") * 2
    yield b"\3" + frame(b'{"b":true,"n":-10,"s":"hi\\t","z":[1,0.1,-0.0,1e300],"e":[]}') * 2
    for kind in range(7):
        yield bytes([6 * kind + 4]) + frame(bytes(8)) + frame(b"")
        yield bytes([6 * kind + 5]) + frame(b'{"out": [1, 0.0, true]}') + frame(b'{"out":127}')
