"""BLT files, the ballot format of OpenSTV, OpaVote and Scottish councils."""

import csv
import re
from collections.abc import Iterator
from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from skpref._validation import check_option, listing
from skpref.datasets import _files
from skpref.datasets._files import Lines, PathLike, Words, at_line, one_line
from skpref.ranking._elections import check_seats

# A quoted name, in which a quote is doubled; a comment; or a bare word.
_TOKEN = re.compile(r'"(?:[^"]|"")*"|\u201c[^\u201d]*\u201d|#.*|[^\s#]+')
_QUOTES = '"\u201c'
# The comments of PrefLib's headers, which some converters carry over.
_COMMENT = re.compile(
    r"#\s*(?:ALTERNATIVE NAME\s*(\d{1,9})|TITLE)\s*:(.*)", re.IGNORECASE
)
# A name, perhaps in quotes, and then a party in quotes.
_WITH_PARTY = re.compile(r'^(?:"([^"]+)"|([^"]+?))\s*"([^"]*)"$')


def read_blt(
    path: PathLike,
    *,
    repeated: str = "error",
    title: str | None = None,
    aggregate: bool = False,
    as_frame: bool = False,
    shuffle: bool = True,
    encoding: str = "utf-8",
) -> Bunch:
    """Read the ballots of an election from a BLT file.

    The file gives the numbers of candidates and seats, any withdrawn candidates as
    negative numbers, the ballots, a 0, the names and a title. A ballot such as
    ``4 1 3=2 - 5 0`` has its number of voters, then candidates from best to worst,
    with ``=`` for a tie and ``-`` for a skipped place, then 0. ``#`` starts a comment.
    The names may instead be in comments such as ``# ALTERNATIVE NAME 1: Ash``, and the
    file may have been saved as CSV by a spreadsheet.

    Parameters
    ----------
    path : str or path-like
        The file.
    repeated : {"error", "first"}, default="error"
        Whether to refuse a ballot that names a candidate again, or keep only the
        first mention.
    title : str, default=None
        The title, for a file that has none. A missing name would look the same.
    aggregate, as_frame, shuffle, encoding
        As in :func:`read_preflib`.

    Returns
    -------
    Bunch
        ``data``, ``counts`` and ``feature_names`` as from :func:`read_preflib`, and
        ``title`` and ``n_seats``. ``withdrawn`` names the candidates who withdrew;
        they keep their columns, since the voters did rank them.

    References
    ----------
    Hill, Wichmann and Woodall (1987). Algorithm 123: single transferable vote by
    Meek's method. The Computer Journal 30(3).

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skpref.datasets import read_blt
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "club.blt")
    ...     _ = path.write_text('3 1 4 1 2 3 0 3 3 1 0 0 "A" "B" "C" "Chair"')
    ...     votes = read_blt(path, aggregate=True)
    >>> votes.data, votes.counts
    (array([[ 1.,  2.,  3.],
           [ 2., nan,  1.]]), array([4, 3]))
    """
    check_option("repeated", repeated, ("error", "first"))
    lines = _out_of_cells(_files.read_lines(path, encoding))
    numbers, name_lines = _split_parts(lines)
    m, n_seats, withdrawn = _take_header(path, numbers)
    ballots = list(_split_ballots(path, [line for line in numbers if line[1]], m))
    ranks, counts = _files.parse_ballots(path, ballots, range(1, m + 1), repeated)
    with at_line(path, name_lines[0][0] if name_lines else numbers[-1][0]):
        *names, title = _parse_names(name_lines, lines, m, title)
    result = _files.bundle(ranks, counts, names, aggregate, as_frame, shuffle)
    result.update(title=title, n_seats=n_seats, withdrawn=[names[i] for i in withdrawn])
    return result


def write_blt(
    path: PathLike,
    X: Any,
    *,
    seats: int,
    counts: ArrayLike | None = None,
    feature_names: Any = None,
    title: str = "",
    withdrawn: Any = (),
) -> None:
    """Write a rank matrix as a BLT file in UTF-8, replacing any old file in one step.

    Equal ballots are merged. Ties are written with ``=``, which not every counting
    program reads. A line break in a name becomes a space.

    Parameters
    ----------
    path : str or path-like
        The file.
    X, counts, feature_names, title
        As in :func:`write_preflib`, except that names may repeat.
    seats : int
        How many are to be elected.
    withdrawn : list of str, default=()
        The names of the candidates who withdrew.
    """
    orders, labels = _files.tally_orders(X, counts, feature_names)
    names, title, m = list(map(one_line, labels)), one_line(title), len(labels)
    gone = set(map(one_line, [withdrawn] if isinstance(withdrawn, str) else withdrawn))
    if unclear := sorted(name for name in gone if names.count(name) != 1):
        raise ValueError(
            f"Each of withdrawn must name one of {listing(names)}; got "
            f"{listing(unclear)}."
        )
    lines = [f"{m} {check_seats(seats, m)}"]
    if gone:
        lines.append(" ".join(f"-{i}" for i, x in enumerate(names, 1) if x in gone))
    for order, count in orders.most_common():
        ties = ("=".join(str(column + 1) for column in tie) for tie in order)
        lines.append(" ".join([str(count), *ties, "0"]))
    texts = {f"ALTERNATIVE NAME {i}": x for i, x in enumerate(names, 1)}
    texts["TITLE"] = title
    lines += ["0", *('"' + text.replace('"', '""') + '"' for text in texts.values())]
    # A final quotation would be read as a party, unless a comment confirms it.
    lines += [f"# {key}: {text}" for key, text in texts.items() if text.endswith('"')]
    _files.write_lines(path, lines)


def _out_of_cells(lines: Lines) -> Lines:
    """Undo a spreadsheet's saving of the file as CSV, which the first numbers show."""
    first = next((line for _, line in lines if line.lstrip('",;')[:1].isdigit()), "")
    if not (found := re.match(r'"?\d[\d\s]*"?([,;])("?\s*\d)?', first)):
        return lines
    # The spreadsheet split the lines either at their spaces, or at its own separator.
    sep, joiner, restored = found[1], " " if found[2] else found[1], []
    for number, line in lines:
        text = joiner.join(next(csv.reader([line], delimiter=sep))).strip(joiner + " ")
        if "#" in text[1:] and line.startswith('"'):  # The quotes say it is no comment.
            text = line.rstrip(sep)
        restored += [(number, text)] * bool(text)
    return restored


def _split_parts(lines: Lines) -> tuple[Words, Lines]:
    """Part the numbers from the names, which follow the 0 that ends the ballots."""
    numbers: Words = []
    for at, (number, line) in enumerate(lines):
        # A ballot may start with its id, in parentheses.
        line = re.sub(r"^\([^)]*\)\s*(?=\d)", "", line)
        head = re.split(r'#|(?<!\S)(?=["\u201c]|[^\W\d])', line, maxsplit=1)[0]
        tokens, rest = re.sub(r"\s*=\s*", "=", head).split(), line[len(head) :]
        if tokens:
            numbers.append((number, tokens))
        named = bool(rest) and not rest.startswith("#")
        if named or tokens == ["0"]:
            return numbers, [(number, rest)] * named + lines[at + 1 :]
    return numbers, []


def _take_header(path: PathLike, numbers: Words) -> tuple[int, int, list[int]]:
    """Remove and return the numbers of candidates and seats, and who withdrew."""
    number, tokens = numbers[0] if numbers else (1, [])
    with at_line(path, number):
        expected = (
            "the numbers of candidates and seats (for a table, use read_rankings)"
        )
        m, n_seats = (_files.parse_integer(x, expected) for x in [*tokens, "", ""][:2])
        _files.check_size(0, m)
    del tokens[:2]
    withdrawn = set()
    for number, tokens in numbers:
        with at_line(path, number):
            while tokens and tokens[0].startswith("-"):
                withdrawn.add(_files.parse_id(tokens.pop(0)[1:], range(1, m + 1)))
        if tokens:
            break
    return m, n_seats, sorted(withdrawn)


def _split_ballots(path: PathLike, numbers: Words, m: int) -> Iterator[tuple]:
    """Yield each ballot's line, and its numbers without the closing 0."""
    number, tokens = numbers[-1] if numbers else (1, [])
    by_line = tokens == ["0"]
    if not by_line and tokens[-2:] != ["0", "0"]:
        raise ValueError(
            f"{path}, line {number}: the ballots stop here, without the single 0 that "
            "ends them. Correct the line or, if the file is truncated, get it again."
        )
    numbers = numbers[:-1] if by_line else [*numbers[:-1], (number, tokens[:-1])]
    closed = any(tokens[-1] == "0" for _, tokens in numbers)
    ballot: list[str] = []
    for number, tokens in numbers:
        with at_line(path, number):
            if by_line:
                _check_line(tokens, m, closed)
            for token in tokens if closed else [*tokens, "0"]:
                if token == "0" and ballot:
                    yield number, ballot
                    ballot = []
                else:
                    ballot.append(token)


def _check_line(tokens: list[str], m: int, closed: bool) -> None:
    """Refuse a line that could be read as one ballot or as another number of them."""
    if closed and tokens[-1] != "0":
        raise ValueError("the ballot does not end in 0, as others do. Add the 0")
    ranked = [token for token in tokens[1:] if token != "0"]
    known = all(int(token[:9]) <= m for token in ranked if token.isdecimal())
    if "0" in tokens[1:-1] and known and len(set(ranked)) == len(ranked):
        raise ValueError(
            "a 0 inside the line may end a ballot or skip a place. Put each ballot on "
            "its own line, and write - for a skipped place"
        )


def _parse_names(
    name_lines: Lines, all_lines: Lines, m: int, title: str | None
) -> list[str]:
    """Return the candidates' names and then the title."""
    rows = [[t for t in _TOKEN.findall(line) if t[0] != "#"] for _, line in name_lines]
    rows = [row for row in rows if row]
    tokens = [token for row in rows for token in row]
    comments = (_COMMENT.match(line) for _, line in all_lines)
    commented = {int(c[1] or -1): c[2].strip() for c in comments if c}
    title = commented.pop(-1, title)
    all_quoted = len(tokens) == m + 1 and tokens[0][0] in _QUOTES
    # A line of bare words is one name, unless all the names are on it.
    bare = len(rows) > 1 and any(row[1:] and row[0][0] not in _QUOTES for row in rows)
    if commented and len(rows) <= 1 and not all_quoted:
        if wrong := sorted(commented.keys() ^ set(range(1, m + 1))):
            raise ValueError(
                f"the comments must name the candidates 1 to {m}, but lack or add "
                f"ALTERNATIVE NAME {listing(wrong)}"
            )
        names = [commented[i] for i in sorted(commented)]
        names.append(_name_on_line(tokens) if tokens else title or "")
    elif bare or len(tokens) != m + 1:
        names = list(map(_name_on_line, rows))
    else:
        names = list(map(_unquote, tokens))
    if len(names) == m and title is not None:
        names.append(title)
    if len(names) != m + 1:
        raise ValueError(
            f"expected {m} names and a title after the ballots, each in quotes or on "
            f"a line of its own, but found {listing(names) or 'none'}. Pass title='' "
            "if only the title is missing. Otherwise the file may be truncated"
        )
    # A spreadsheet puts quotations into quotes of its own. They belong to a name only
    # if a comment repeats them.
    plain = [*(_WITH_PARTY.sub(_with_party, x) for x in names[:-1]), names[-1]]
    literal = {*commented.values(), title} if all_quoted else ()
    return [
        name if name in literal else re.sub(r'^"([^"]*)"$', r"\1", other)
        for name, other in zip(names, plain, strict=True)
    ]


def _with_party(parts: re.Match) -> str:
    """Read ``Ann Lee "Green"``, which a spreadsheet makes of two quotations."""
    return _name_on_line([f'"{parts[1] or parts[2]}"', f'"{parts[3]}"'])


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
