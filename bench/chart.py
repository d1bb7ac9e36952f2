"""Draws docs/performance.svg from the first table in docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
SHOWN = {
    "read": "midcall, read",
    "read over MCP": "midcall, read over MCP",
    "Node": "hand-written Node",
    "write": "midcall, durable write",
    "Toolbox": "Toolbox",
    "Toolbox over MCP": "Toolbox over MCP",
}
FONT = 'font-family="sans-serif" font-size="14"'
LABEL, BAR, ROW = 190, 400, 30


def main() -> None:
    rows = re.findall(r"^\| ([^|]+) \| ([\d,]+) \|", (DOCS / "performance.md").read_text(), re.M)
    rates = sorted(((int(rate.replace(",", "")), SHOWN[name]) for name, rate in rows if name in SHOWN), reverse=True)
    width, height = LABEL + BAR + 80, ROW * len(rates) + 50
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {FONT}>',
        '<rect width="100%" height="100%" rx="8" fill="#fff"/>',
        '<text x="16" y="26" font-weight="bold">Invocations a second, on one core</text>',
    ]
    for index, (rate, name) in enumerate(rates):
        top, length = 42 + index * ROW, round(BAR * rate / rates[0][0])
        colour = "#4f46e5" if name.startswith("midcall") else "#a3a8b8"
        parts.append(f'<text x="{LABEL - 10}" y="{top + 15}" text-anchor="end">{name}</text>')
        parts.append(f'<rect x="{LABEL}" y="{top}" width="{length}" height="20" rx="3" fill="{colour}"/>')
        parts.append(f'<text x="{LABEL + length + 8}" y="{top + 15}">{rate:,}</text>')
    (DOCS / "performance.svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
