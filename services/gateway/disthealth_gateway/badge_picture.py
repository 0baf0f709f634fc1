"""A badge as an SVG picture. It holds only our own words."""

from functools import cache

from disthealth_gateway.badge import CAPTION, Badge


def svg_of(badge: Badge) -> bytes:
    return _svg(badge.text, badge.colour, badge.icon)


@cache
def _svg(text: str, colour: str, icon: str) -> bytes:
    # textLength fits the words to these widths, whichever font the reader has.
    caption_width, text_width = _width(CAPTION), _width(text)
    split = caption_width + 12
    width = split + text_width + 28
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="20" viewBox="0 0 {width} 20" role="img" '
        f'aria-label="{CAPTION}: {text}"><title>{CAPTION}: {text}</title>'
        f'<rect width="{width}" height="20" rx="3" fill="{colour}"/>'
        f'<path d="M3 0H{split}V20H3a3 3 0 0 1-3-3V3a3 3 0 0 1 3-3" fill="#39424c"/>'
        f'<path transform="translate({split + 5} 4)" d="{icon}" fill="none" stroke="#fff" stroke-width="1.7" '
        'stroke-linecap="round" stroke-linejoin="round"/>'
        '<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">'
        f'<text x="6" y="14" textLength="{caption_width}">{CAPTION}</text>'
        f'<text x="{split + 21}" y="14" textLength="{text_width}">{text}</text></g></svg>'
    ).encode()


def _width(text: str) -> int:
    """About what Verdana takes at 11 pixels."""
    return round(sum(3.2 if one in "il" else 4.4 if one in " :()frt" else 9.8 if one in "mw" else 6.6 for one in text))
