"""Draw docs/performance.svg from the first table of docs/performance.md, so that the figures are written once."""

import re
from pathlib import Path
from xml.sax.saxutils import escape

DOCS = Path(__file__).parents[1] / "docs"
LEFT, LONGEST, ROW = 170, 460, 34

table = re.search(r"^\|.*?(?=^[^|])", (DOCS / "performance.md").read_text(), re.MULTILINE | re.DOTALL)[0]
rows = [
    (name.replace("`", ""), float(seconds))
    for name, seconds in re.findall(r"^\| (.+?) \| ([\d.]+) s", table, re.MULTILINE)
]
slowest = max(seconds for _, seconds in rows)
parts = [
    f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{ROW * len(rows) + 50}"',
    '  font-family="sans-serif" font-size="14">',
    '<rect width="100%" height="100%" fill="white"/>',
    '<text x="12" y="24" font-weight="bold">Seconds to place 10,000 pods on 5,000 nodes, on two cores</text>',
]
for index, (name, seconds) in enumerate(rows):
    top, width = 40 + ROW * index, max(2, round(LONGEST * seconds / slowest))
    colour = "#2f6db5" if name.startswith("moorage") else "#8a8f98"
    parts += [
        f'<text x="{LEFT - 10}" y="{top + 17}" text-anchor="end">{escape(name)}</text>',
        f'<rect x="{LEFT}" y="{top}" width="{width}" height="24" fill="{colour}"/>',
        f'<text x="{LEFT + width + 8}" y="{top + 17}">{seconds:g}</text>',
    ]
(DOCS / "performance.svg").write_text("\n".join([*parts, "</svg>\n"]))
