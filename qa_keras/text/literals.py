"""Finds literals: strings such as URLs and signed numbers, which have several tokens but one value.

Matching takes linear time. A pattern that can fail after an unbounded scan has a lookbehind that
stops it from starting again inside the scanned text.
"""

import re

from qa_keras.text.sentences import FUNCTION_WORDS

# A sign, an option or a path's root follows whitespace or one of these, and never a word.
_AFTER_DELIMITER = r"""(?<![^\s(\[{<>"'`\u2018\u201c=:;,|*~\u2248\u2014])"""
_NOT_AFTER_PUNCTUATION = r"(?<![.,;:!?'*\u2019])"
# The rest of a URL or of an option's value. Brackets must be balanced.
_ADDRESS = rf"""
    (?: [^\s<>"`|()\[\]{{}}\u2014\u2026\u201c\u201d\u3001\u3002\uff01-\uff1f]
      | \([^\s()]*+\) | \[(?!\d+\])[^\s\[\]]*+\] | \{{[^\s{{}}]*+\}}
    )+ {_NOT_AFTER_PUNCTUATION}"""
_HOST_LABEL = r"\w++(?:-++\w++)*+"
# A period that a capitalized word follows is the end of a sentence, with its space missing.
_HOST = rf"{_HOST_LABEL}(?:\.{_HOST_LABEL})?(?:\.(?![A-Z][a-z]*+(?![\w-]|\.\w)){_HOST_LABEL})*+"
_DOTTED_NAME = r"(?<!\w[.+-])\w++(?:[.+-]\w++)*"

# Top-level domains and extensions that have a vowel. Any other word after a period is more likely
# to start a sentence whose space is missing.
_DOMAINS = """
    com|org|net|edu|gov|mil|int|info|biz|io|ai|app|dev|co|uk|eu|de|ca|au|ru|es|se|ie|za|xyz|example
"""
_EXTENSIONS = """
    aac|ada|aiff|apk|arrow|asm|aspx?|avi|avif|avro|backup|bak|bash|bat|bib|bin|blend|cab|cache|cbor
    |cer|class|conf|config|csproj|cu|cue|dart|dat|deb|desktop|diff|doc[mx]?|dot|ear|egg|ejs|el|eml
    |env|eps|epub|erb|erl|ex|exe|exs|fasta|feather|flac|gem|geojson|gguf|gif|go|gradle|graphql|heic
    |hex|htaccess|ico|ics|idx|img|inf|ini|ipa|ipynb|iso|jar|java|jpeg|json[5cl]?|keras|key|less|list
    |lock|log|lua|ly|mat|mobi|mod|mov|msgpack|msi|npy|nupkg|obj|od[pst]|ogg|onnx|orig|out|ova
    |parquet|patch|pem|pickle|pid|plist|properties|proto|pub|py[cdiw]?|pyx|qcow2|rar|raw|reg|repo
    |safetensors|sample|sass|sav|scala|service|sig|sock|sqlite3?|sum|swift|sys|tar|tex|tiff?|toml
    |torrent|vhdx|vue|wal|war|wasm|wav|web[mp]|wma|woff2?|xaml|ya?ml|zip
"""
_EXTENSION = rf"""
    (?: (?![A-Z][a-z]) (?i: {_DOMAINS} | {_EXTENSIONS} | [b-df-hj-np-tv-xz]{{2,5}} )
      | [a-z]{{1,3}}\d[a-z\d]? | 7z | so(?=\.\d) | (?<=\w\w\.)[chmoR]
    )(?!\w)"""
# Any other extension, which needs more evidence.
_UNLISTED_EXTENSION = rf"(?!(?:{'|'.join(sorted(FUNCTION_WORDS))})\b)[a-z]\w++"

_URL = rf"""
    (?: [A-Za-z][A-Za-z\d+]{{1,15}}:// | mailto: ) {_ADDRESS}
    | (?: www\.{_HOST} | localhost(?=[:/]\w) | \d{{1,3}}(?:\.\d{{1,3}}){{3}}(?!\.?\d) )
      (?::\d++)? (?:/(?:{_ADDRESS})?)?
    | {_DOTTED_NAME} \.[a-z]{{2,12}} (?::\d++)? / {_ADDRESS}
"""
_EMAIL_ADDRESS = rf"""
    (?<!\w[.+%'-]) \w++(?:[.+%'-]\w++)*+ @ {_HOST} (?::(?=[\w~-]*+/){_ADDRESS})?
"""
_FILE_NAME = rf"""
    (?: {_AFTER_DELIMITER} \*?\. )? {_DOTTED_NAME} \.{_EXTENSION}
      (?:\.{_UNLISTED_EXTENSION})*+ (?:\.\d++|:\d++)?
    | (?: (?<=[`"'\u201c]) | (?<=file[ ]) | (?<=named[ ]) | (?<=called[ ])
        | (?=[A-Za-z]++[-\d]) | (?=\w++\.\w++(?:[ ]file|\.[a-z])) )
      {_DOTTED_NAME} (?<!\b[A-Za-z]) \.{_UNLISTED_EXTENSION}
    | (?=[^\W_]*+_|lib[\w.+-]{{1,40}}\.so\b) {_DOTTED_NAME} \.[a-z]\w*+
    | {_AFTER_DELIMITER} \*?\. (?![A-Z][a-z]) [A-Za-z]\w*+(?:[.-][a-z\d]\w*+)*+
"""

_SEGMENT = r"(?:[\w.~$%+@*\#-]|\\[ ]|\{\w++\}|<\w++>)"
# The further words of a name such as "Program Files (x86)" or "Documents and Settings".
_CAPITALIZED_WORDS = r"(?:[ ](?:(?:and|of|-)[ ])?(?:[A-Z\d][\w.+-]*+|\(\w++\))){1,4}"
_LAST_SEGMENT = rf"""
    (?: [A-Z][\w-]*+ (?:[ ][A-Z\d][\w-]*+){{1,4}} \.{_EXTENSION}
      | Program[ ]Files(?:[ ]\(x86\))? | My[ ][A-Z]\w++ | Application[ ](?:Support|Data)
      | {_SEGMENT}+ (?<!\.)
    )"""
_POSIX_SEGMENTS = rf"""
    (?: (?:[A-Z][\w.-]*+(?<!\.){_CAPITALIZED_WORDS} | {_SEGMENT}++) / )*+ {_LAST_SEGMENT}?
"""
_WINDOWS_SEGMENTS = rf"""
    (?: [\w.~$%+@*\#{{}}-]++ (?:(?<!\.)(?:{_CAPITALIZED_WORDS}|[ ][a-z][\w-]*+))? \\{{1,2}} )*+
    (?: [\w-]++[ ][\w-]++\.{_EXTENSION} | {_LAST_SEGMENT} )?
"""
_DIRECTORY_NAMES = "src|lib|bin|usr|etc|var|tmp|opt|docs|tests|scripts|config|dist|assets"
# A relative path needs more evidence than a slash, which "and/or" and "km/h" also have.
_PATH = rf"""
    (?: [A-Za-z]: | %\w++% | \$[\w:]{{1,40}}+ | {_AFTER_DELIMITER} (?:\.\.?|~|\\)? )
      \\{{1,2}} (?=[\w.$%{{]) {_WINDOWS_SEGMENTS}
    | [A-Za-z]:\\
    | (?<![\w.\\-][.\\-]) \w[\w.-]{{0,60}}+ \\ (?=\w\w) {_WINDOWS_SEGMENTS}
    | (?: [A-Za-z]: | \$[A-Z_]++ | \$\{{\w++\}} | {_AFTER_DELIMITER} (?:~\w*+|\.\.?|\.\w[\w-]*+|/)?
        | (?:{_DIRECTORY_NAMES}) )
      / (?={_SEGMENT}) {_POSIX_SEGMENTS}
    | (?<!\w[./+-]) (?<!/\.) (?: \.?\w++(?:[.+-]\w++)*+ / )++
      (?: \.?\w++(?:[.+-]\w++)* \.{_EXTENSION} | \.[a-z]\w*+ | [^\W_]*+_[\w-]*+
        | (?<=[a-z]/)(?=[.,;)`]|\Z) )
"""
_OPTION = rf"""
    (?: {_AFTER_DELIMITER} | (?<=-\w/) )
    (?: --[A-Za-z\d] | (?: (?<=[^\n]) | (?!-[A-Z][a-z]++\s) ) -[A-Za-z] )  # Not a list's bullet.
    \w*+ (?:[-.:+][a-z\d]\w*+|[-:]\+?[A-Z]\w*+)*+
    (?: = (?: "[^"\n]{{0,200}}+" | '[^'\n]{{0,200}}+' | <[\w-]++> | {_ADDRESS} ) )?
"""

_SEPARATOR = r"[ .\u00a0\u202f\u2010-\u2013-]"
# After four digits, a space and one or two digits are another number.
_DIGIT_GROUP = rf"(?:(?!(?<=\d{{4}})[ ]\d\d?\b){_SEPARATOR}\d{{1,8}}+(?![:/]\d))"
_PHONE_NUMBER = rf"""
    (?<!\d[.,-])
    (?: (?=\(?\+(?:[ ().-]{{0,2}}\d){{8}}) (?:\+\d{{1,12}}+|\(\+\d{{1,3}}\))
          (?:{_SEPARATOR}?\(\d{{1,4}}\)\d{{0,8}}+)? {_DIGIT_GROUP}{{1,6}}
      | (?:1{_SEPARATOR}?)? (?: \(\d{{3}}\)(?:\r?\n|{_SEPARATOR})? | \d{{3}}(?:{_SEPARATOR}|/) )
          \d{{3}} {_SEPARATOR} \d{{4}}
      | 1-8\d\d(?:-[A-Z\d]{{2,8}}+){{1,3}}
      | (?!\d\d[.-]\d\d[.-]\d{{4}}\b) (?=(?:[ ()./-]{{0,2}}\d){{9}})  # Not a date.
          (?: \(0\d{{1,4}}\)\d{{0,8}}+ | 0[1-9]\d{{0,3}}+(?:/\d++)? | 00\d{{1,3}}+ )
          {_DIGIT_GROUP}{{1,5}}
      | \(\d\d\)[ ]?\d{{4,5}}[ -]\d{{4}}
      | 555-\d{{4}} | [2-9]\d\d-(?!1|20|\d\d[05]0)\d{{4}}  # Not a range of years or round numbers.
    )(?!\d)
"""
_CURRENCY = r"[$\u00a3\u00a5\u20ac\u20b9]"
_DIGITS = r"\d++(?:[.,:]\d++)*+"
_EXPONENT = r"(?:[eE][-+\u2212]?\d++)"
_NUMBER = rf"""
    (?: {_AFTER_DELIMITER} | (?<={_CURRENCY})(?<!\d.) )
    (?: (?: \+/?[-\u2212] | [-+\u00b1\u2212\u2010\u2011] | (?<!\d\s)\u2013 )
          (?:[A-Z]{{0,2}}{_CURRENCY})? \.?
      | (?<![,;:"'])\. | (?<=[\s(]["'])\.
    ) {_DIGITS} {_EXPONENT}?
    | (?<!\d[.,:]) {_DIGITS} {_EXPONENT}
    | [A-Za-z]*+\d++(?:\.\d++)++
"""
_LITERAL = re.compile(
    # The first line skips spaces and plain words, for speed.
    rf"""(?<!\w) (?=\S) (?![A-Za-z]++[\s,])
    (?: {_URL} | {_EMAIL_ADDRESS} | {_PATH} | {_OPTION} | {_PHONE_NUMBER} | {_FILE_NAME}
      | {_NUMBER} )""",
    re.VERBOSE,
)
# Scripts without spaces delimit a literal, unless they are a segment of a path or a query's value.
_UNSPACED_SCRIPTS = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_UNSPACED_TEXT = re.compile(rf"(?<![/\\={_UNSPACED_SCRIPTS}])[{_UNSPACED_SCRIPTS}]+")


def find_literals(text: str) -> list[tuple[int, int]]:
    """Find the literals of a text.

    These are signed and decimal numbers, e-mail addresses, URLs, POSIX and Windows paths, file
    names, command-line options and phone numbers.

    Args:
        text: Any string.

    Returns:
        Their (start, end) character offsets, in order and without overlaps.
    """
    if not text.isascii():
        text = _UNSPACED_TEXT.sub(lambda match: "|" * len(match[0]), text)
    return [match.span() for match in _LITERAL.finditer(text)]
