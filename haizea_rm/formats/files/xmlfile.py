"""XML documents as elements that know their line, checked against a small grammar as they are read."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar
from xml.sax import ContentHandler, SAXParseException
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser

from haizea_rm.formats.files.textfile import MB, LineError
from haizea_rm.formats.values.basic import shown, suggestion
from haizea_rm.model.errors import InputError

MAX_ELEMENTS = 20_000  # that are held at once
MAX_MARKUP = MB  # characters in one tag or comment, which the parser holds whole

T = TypeVar("T")


class Rule(NamedTuple):
    """What an element may have. A grammar without cycles also limits nesting."""

    children: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    text: bool = False


class Element(NamedTuple):
    """Its tag and the names of its attributes are in lower case."""

    tag: str
    line: int
    attributes: dict[str, str]
    children: list["Element"]

    def error(self, problem: object) -> LineError:
        return LineError(self.line, f"<{self.tag}> {problem}")

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def optional(self, tag: str) -> "Element | None":
        found = self.all(tag)
        if len(found) > 1:
            raise found[1].error("is given twice")
        return found[0] if found else None

    def one(self, tag: str) -> "Element":
        if child := self.optional(tag):
            return child
        raise self.error(f"has no <{tag}>")

    def get(self, attribute: str, parse: Callable[..., T], default: T | None = None, **options: object) -> T:
        """The attribute's value. Without a default it is required."""
        if attribute not in self.attributes:
            if default is None:
                raise self.error(f"has no attribute {attribute}")
            return default
        try:
            return parse(self.attributes[attribute], **options)
        except InputError as error:
            raise self.error(f"{attribute}: {error}") from None


def parse_xml(
    text: str | Iterable[str],
    root: str,
    grammar: Mapping[str, Rule],
    takers: Mapping[str, Callable[[Element], None]] | None = None,
) -> Element:
    """`text` may come in pieces.

    An element whose path below the root is in `takers` goes there as it ends, and is not kept.
    The elements that are kept are limited.
    """
    parser = DefusedExpatParser(forbid_dtd=True)
    skipped, begun = 0, False

    def line() -> int:
        return skipped + (parser.getLineNumber() or 1)

    builder = _Builder({**grammar, "": Rule((root,))}, line, takers or {})
    parser.setContentHandler(builder)
    try:
        for piece in [text] if isinstance(text, str) else text:
            document = piece if begun else piece.lstrip()  # XML allows nothing before its declaration
            skipped += piece.count("\n", 0, len(piece) - len(document))
            begun |= bool(document)
            builder.unreported += len(document)
            parser.feed(document)
            if builder.unreported > MAX_MARKUP:
                raise LineError(line(), f"a tag or comment is longer than the limit of {MAX_MARKUP // MB} MB")
        parser.close()
    except SAXParseException as error:
        problem = f"is not well-formed XML, or is cut off: {error.getMessage()}"
        raise LineError(skipped + (error.getLineNumber() or 1), problem) from None
    except DefusedXmlException:
        raise LineError(line(), "a DOCTYPE and XML entities are not allowed") from None
    return builder.open[0].one(root)


class _Builder(ContentHandler):
    def __init__(
        self,
        grammar: Mapping[str, Rule],
        line: Callable[[], int],
        takers: Mapping[str, Callable[[Element], None]],
    ) -> None:
        super().__init__()
        self._grammar = grammar
        self._line = line
        self._takers = takers
        self._held = 0
        self._places = [("", 0)]  # of each open element: its path, and how many were held before it
        self.open = [Element("", 1, {}, [])]
        self.unreported = 0  # characters that the parser was given since it last reported anything

    def startElement(self, name: str, attrs: AttributesImpl) -> None:  # noqa: N802
        parent = self.open[-1]
        allowed = self._grammar[parent.tag].children
        element = Element(name.lower(), self._line(), {}, [])
        if element.tag not in allowed:
            hint = suggestion(element.tag, allowed) if allowed else f"<{parent.tag}> holds no elements"
            raise LineError(element.line, f"the element {shown(name)} does not belong here; {hint}")
        if self._held == MAX_ELEMENTS:
            raise parent.error(f"takes its part of the document past the limit of {MAX_ELEMENTS} elements")
        known = self._grammar[element.tag].attributes
        for spelled, value in attrs.items():
            key = spelled.lower()
            if key in element.attributes:
                raise element.error(f"has the attribute {key} twice")
            if key in known:
                element.attributes[key] = value
            elif not key.startswith(("xmlns", "xsi:")):
                hint = suggestion(key, known) if known else "it takes none"
                raise element.error(f"has the unknown attribute {shown(spelled)}; {hint}")
        self.open.append(element)
        self._places.append((f"{self._places[-1][0]}/{element.tag}" if parent.tag else "", self._held))
        self._held += 1
        self.unreported = 0

    def endElement(self, name: str) -> None:  # noqa: N802
        element, (path, held_before) = self.open.pop(), self._places.pop()
        if path in self._takers:
            self._takers[path](element)
            self._held = held_before
        else:
            self.open[-1].children.append(element)
        self.unreported = 0

    def characters(self, content: str) -> None:
        self.unreported = 0
        tag = self.open[-1].tag
        if content.strip() and not self._grammar[tag].text:
            raise LineError(self._line(), f"<{tag}> takes no text, but has {shown(content.strip())}")
