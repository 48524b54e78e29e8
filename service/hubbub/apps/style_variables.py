"""The CSS variables that the host passes to an app. Profiles have no palette; this neutral one passes WCAG AA."""

from hubbub.schemas.clients.fields import AppBackgrounds

_COLOURS = {
    "background-secondary": ("#f5f5f4", "#353535"),
    "background-tertiary": ("#e9e9e7", "#404040"),
    "background-inverse": ("#171717", "#fafafa"),
    "background-ghost": ("#ffffff00", "#00000000"),
    "background-info": ("#e5effd", "#1f3554"),
    "background-danger": ("#fdeaea", "#532222"),
    "background-success": ("#e5f5ea", "#1b3f28"),
    "background-warning": ("#fcf3da", "#463511"),
    "background-disabled": ("#f0f0f0", "#333333"),
    "text-primary": ("#171717", "#fafafa"),
    "text-secondary": ("#454545", "#d2d2d2"),
    "text-tertiary": ("#636363", "#b4b4b4"),
    "text-inverse": ("#fafafa", "#171717"),
    "text-ghost": ("#636363", "#b4b4b4"),
    "text-info": ("#1b56b3", "#9cc3fb"),
    "text-danger": ("#b02020", "#ffa3a3"),
    "text-success": ("#17683a", "#86dba4"),
    "text-warning": ("#7a5200", "#f2c75f"),
    "text-disabled": ("#858585", "#929292"),
    "border-primary": ("#c9c9c7", "#5c5c5c"),
    "border-secondary": ("#dcdcda", "#4c4c4c"),
    "border-tertiary": ("#ebebe9", "#404040"),
    "border-inverse": ("#454545", "#d2d2d2"),
    "border-ghost": ("#ffffff00", "#00000000"),
    "border-disabled": ("#ebebe9", "#404040"),
    "ring-primary": ("#454545", "#d2d2d2"),
    "ring-secondary": ("#636363", "#b4b4b4"),
    "ring-inverse": ("#fafafa", "#171717"),
}
_STATUS_VARIANTS = ("info", "danger", "success", "warning")
_FONT_SIZES = {
    "text": {"xs": 12, "sm": 14, "md": 16, "lg": 20},
    "heading": {"xs": 12, "sm": 14, "md": 16, "lg": 20, "xl": 24, "2xl": 28, "3xl": 36},
}
_BORDER_RADII = {"xs": 4, "sm": 6, "md": 8, "lg": 10, "xl": 12, "full": 9999}
_STATIC_VARIABLES = {
    "--font-sans": "system-ui, sans-serif",
    "--font-mono": "ui-monospace, monospace",
    "--font-weight-normal": "400",
    "--font-weight-medium": "500",
    "--font-weight-semibold": "600",
    "--font-weight-bold": "700",
    "--border-width-regular": "1px",
    "--shadow-hairline": "0 1px 2px #0000000d",
    "--shadow-sm": "0 1px 3px #0000001a",
    "--shadow-md": "0 4px 6px #0000001a",
    "--shadow-lg": "0 10px 15px #0000001a",
}


def build_style_variables(backgrounds: AppBackgrounds) -> dict[str, str]:
    colours = {"background-primary": (backgrounds.light, backgrounds.dark), **_COLOURS}
    colours |= {
        f"{part}-{variant}": _COLOURS[f"text-{variant}"] for part in ("border", "ring") for variant in _STATUS_VARIANTS
    }
    variables = {f"--color-{name}": f"light-dark({light}, {dark})" for name, (light, dark) in colours.items()}
    for kind, sizes in _FONT_SIZES.items():
        for size, pixels in sizes.items():
            variables |= {f"--font-{kind}-{size}-size": f"{pixels}px", f"--font-{kind}-{size}-line-height": "1.4"}
    return (
        variables
        | {f"--border-radius-{size}": f"{pixels}px" for size, pixels in _BORDER_RADII.items()}
        | _STATIC_VARIABLES
    )
