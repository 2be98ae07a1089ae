"""A result's provenance in words, with its commands quoted for a shell."""

from typing import NamedTuple

from abkit.names import printable
from abkit.result import Result


class Origin(NamedTuple):
    facts: list[str]
    commands: list[tuple[str, str]]  # each with the words that lead to it


def origin_of(result: Result) -> Origin:
    known = result.provenance
    if known is None:
        return Origin(["This result was saved without its fingerprint, version and command."], [])
    facts = [
        f"Input {each.name}: {each.bytes:,} bytes, fingerprint {each.fingerprint}"
        + (" (of its size and of blocks spread through it)." if each.sampled else ".")
        for each in known.inputs
    ]
    facts.append(f"Analysed by abkit {known.version}.")
    if known.command is None:
        facts.append("It was given Python objects, so no command repeats it.")
    commands = [
        ("To repeat the analysis:" if known.joined_by else "To reproduce this:", known.command),
        ("To join the saved results again:", known.joined_by),
    ]
    return Origin(facts, [(lead, shell_line(words)) for lead, words in commands if words])


def shell_line(words: list[str]) -> str:
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    import shlex

    if printable(word) == word:
        return shlex.quote(word)
    # A control character cannot be shown, so it is spelled as bash and zsh read it.
    spelled = word.encode(errors="surrogateescape")
    plain = (chr(b) if 32 <= b < 127 and b not in b"\\'" else f"\\x{b:02x}" for b in spelled)
    return f"$'{''.join(plain)}'"
