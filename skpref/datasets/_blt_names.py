"""The candidates' names and the title of a BLT file."""

import re

from skpref._validation import listing, warn
from skpref.datasets._lines import Lines

# A quoted name, in which a quote is doubled; a comment; or a bare word.
_TOKEN = re.compile(r'"(?:[^"]|"")*"|\u201c[^\u201d]*\u201d|#.*|[^\s#]+')
_QUOTES = '"\u201c'
# The comments of PrefLib's headers, which some converters carry over.
_COMMENT = re.compile(
    r"#\s*(?:ALTERNATIVE NAME\s*(\d{1,9})|TITLE)\s*:(.*)", re.IGNORECASE
)
# A name, perhaps in quotes, and then a party in quotes.
_WITH_PARTY = re.compile(r'(?:"([^"]+)"|([^"]+?))\s*"([^"]*)"')


def parse_names(name_lines: Lines, all_lines: Lines, m: int) -> list[str]:
    """Return the candidates' names and then the title."""
    rows = [[t for t in _TOKEN.findall(line) if t[0] != "#"] for _, line in name_lines]
    rows = [row for row in rows if row]
    comments = (_COMMENT.match(line) for _, line in all_lines)
    given = {int(c[1] or -1): c[2].strip() for c in comments if c}
    title = given.pop(-1, "")
    if given and len(rows) <= 1 and not _all_on_one_line(rows, m):
        if wrong := sorted(given.keys() ^ set(range(1, m + 1))):
            raise ValueError(
                f"the comments must name the candidates 1 to {m}, but lack or add "
                f"ALTERNATIVE NAME {listing(wrong)}"
            )
        names = [given[i] for i in sorted(given)]
        names.append(_name_on_line(rows[0]) if rows else title)
    else:
        names = _listed_names(rows, m)
    return [*(_unwrap(_with_party(name)) for name in names[:-1]), _unwrap(names[-1])]


def _all_on_one_line(rows: list[list[str]], m: int) -> bool:
    """Tell quoted names and a title from a bare title of as many words."""
    return bool(rows) and len(rows[0]) == m + 1 and rows[0][0][0] in _QUOTES


def _with_party(name: str) -> str:
    """Read ``Ann Lee "Green"``, which a spreadsheet makes of two quotations."""
    if not (parts := _WITH_PARTY.fullmatch(name)):
        return name
    return _name_on_line([f'"{parts[1] or parts[2]}"', f'"{parts[3]}"'])


def _unwrap(name: str) -> str:
    """Remove the quotes that a spreadsheet has put into quotes of its own."""
    return re.sub(r'^"([^"]*)"$', r"\1", name)


def _listed_names(rows: list[list[str]], m: int) -> list[str]:
    """Read the names and the title from the tokens on each line after the ballots."""
    tokens = [token for row in rows for token in row]
    # A line of bare words is one name, unless all the names are on it.
    bare = len(rows) > 1 and any(row[1:] and row[0][0] not in _QUOTES for row in rows)
    if bare or len(tokens) != m + 1:
        names = list(map(_name_on_line, rows))
    else:
        names = list(map(_unquote, tokens))
    if len(names) == m:
        warn(
            f"The file has {m} names for {m} candidates, and so no title. If "
            f"{names[-1]!r} is the title, add the name that is missing."
        )
        names.append("")
    if len(names) != m + 1:
        raise ValueError(
            f"expected {m} names and a title after the ballots, each in quotes or on "
            f"a line of its own, but found {len(rows)} lines. The file may be truncated"
        )
    return names


def _name_on_line(tokens: list[str]) -> str:
    """Join a line's words. Scottish files may add the party, in quotes of its own."""
    if tokens[0][0] not in _QUOTES:
        return " ".join(tokens)
    name, *parties = map(_unquote, tokens)
    return " ".join([name, *(f"({party})" for party in parties if party)])


def _unquote(token: str) -> str:
    if token[0] not in _QUOTES:
        return token
    if len(token) < 2 or token[-1] not in '"\u201d':
        raise ValueError(f"the quote before {token[1:40]!r} is never closed")
    return token[1:-1].replace('""', '"').strip()
