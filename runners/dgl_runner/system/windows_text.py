"""What Windows programs print. It needs nothing of Windows, and is tested everywhere."""

import codecs


class ConsoleText:
    """Turns it into valid UTF-8 with plain line ends, piece by piece."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, data: bytes, final: bool = False) -> bytes:
        text = (self._held + self._decoder.decode(data, final)).replace("\r\n", "\n")
        self._held = "\r" if text.endswith("\r") and not final else ""
        return text.removesuffix(self._held).encode()

    def flush(self) -> bytes:
        return self.feed(b"", final=True)
