// An app's frame on the page: its size, its theme and its display mode.
const INITIAL_HEIGHT_PX = 400;
const PERMISSION_POLICY_NAMES = { clipboardWrite: "clipboard-write" };
const FLOATING_STYLE = { position: "fixed", zIndex: 1000, display: "flex", flexDirection: "column" };
const MODE_STYLES = {
  inline: {},
  fullscreen: { ...FLOATING_STYLE, inset: 0, borderRadius: 0 },
  pip: {
    ...FLOATING_STYLE,
    right: "16px",
    bottom: "16px",
    width: "min(420px, 100vw - 32px)",
    height: "min(420px, 60vh)",
  },
};
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export class AppFrame {
  #launch;
  #onChange;
  #container = document.createElement("div");
  #iframe = document.createElement("iframe");
  #backButton = Object.assign(document.createElement("button"), { type: "button", textContent: "Back to the chat" });
  #mode = "inline";
  #height = INITIAL_HEIGHT_PX;
  #refreshFrame = () => {
    this.#applyStyles();
    this.#onChange();
  };
  #resizeObserver = new ResizeObserver(() => this.#onChange());
  #themeObserver = new MutationObserver(this.#refreshFrame);

  /** Without `ownOrigin` the sandbox comes from this site, so it gets no origin at all. */
  constructor(element, launch, ownOrigin, onChange) {
    this.#launch = launch;
    this.#onChange = onChange;
    const flags = ["scripts", ...launch.sandbox.flags, ...(ownOrigin ? ["same-origin"] : [])];
    const permissions = Object.keys(launch.host.hostCapabilities.sandbox.permissions);
    const { pathname } = new URL("sandbox.html", import.meta.url);
    Object.assign(this.#iframe, {
      title: launch.title,
      sandbox: flags.map((flag) => `allow-${flag}`).join(" "),
      allow: permissions.map((name) => `${PERMISSION_POLICY_NAMES[name] ?? name} *`).join("; "),
      // The page's address may hold a guest's token.
      referrerPolicy: "no-referrer",
      src: `${ownOrigin ?? ""}${pathname}?${launch.sandbox.query}`,
    });
    this.#backButton.className = "button";
    this.#backButton.onclick = () => this.setDisplayMode("inline");
    this.#container.append(this.#backButton, this.#iframe);
    this.#applyStyles();
    element.replaceChildren(this.#container);
    this.#resizeObserver.observe(this.#iframe);
    this.#themeObserver.observe(document.documentElement, { attributeFilter: ["data-theme"] });
    prefersDark.addEventListener("change", this.#refreshFrame);
  }

  get window() {
    return this.#iframe.contentWindow;
  }

  /** The part of the host context that this browser decides. */
  get context() {
    const { clientWidth: width, clientHeight: height } = this.#iframe;
    const { maxHeight } = this.#launch.frame;
    return {
      theme: getTheme(),
      displayMode: this.#mode,
      containerDimensions: this.#mode === "inline" ? { width, maxHeight } : { width, height },
      locale: navigator.language,
      timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone,
      deviceCapabilities: { touch: navigator.maxTouchPoints > 0, hover: matchMedia("(hover: hover)").matches },
      safeAreaInsets: { top: 0, right: 0, bottom: 0, left: 0 },
    };
  }

  postMessage(message) {
    this.window?.postMessage(message, "*");
  }

  setHeight(height) {
    this.#height = Math.max(0, Math.ceil(height));
    this.#applyStyles();
  }

  setDisplayMode(mode) {
    this.#mode = mode;
    this.#refreshFrame();
  }

  remove(replacementText = "") {
    this.#resizeObserver.disconnect();
    this.#themeObserver.disconnect();
    prefersDark.removeEventListener("change", this.#refreshFrame);
    this.#container.replaceWith(replacementText);
  }

  #applyStyles() {
    const { frame, backgrounds, border } = this.#launch;
    const inline = this.#mode === "inline";
    replaceStyles(this.#container, {
      maxWidth: inline ? `${frame.width}px` : "none",
      background: backgrounds[getTheme()],
      colorScheme: getTheme(),
      overflow: "hidden",
      borderRadius: "var(--radius, 0)",
      boxShadow: border || !inline ? "0 0 0 1px var(--line-strong)" : "none",
      ...MODE_STYLES[this.#mode],
    });
    replaceStyles(this.#backButton, inline ? { display: "none" } : { alignSelf: "end", margin: "8px" });
    const size = inline ? { height: `${Math.min(this.#height, frame.maxHeight)}px` } : { flex: 1 };
    replaceStyles(this.#iframe, { display: "block", width: "100%", border: 0, ...size });
  }
}

function getTheme() {
  const selectedTheme = document.documentElement.dataset.theme;
  if (selectedTheme === "light" || selectedTheme === "dark") return selectedTheme;
  return prefersDark.matches ? "dark" : "light";
}

function replaceStyles(element, styles) {
  element.style.cssText = "";
  Object.assign(element.style, styles);
}
