// Runs in an app's frame. Returns the AppLayout of measurements.py, and the unobscured text nodes.
() => {
  const MAX_NODES = 10_000;
  const MAX_TEXTS = 300;
  const CONTENT_SELECTOR = "img, svg, canvas, video, audio, iframe, input, button, select, textarea, progress, meter";
  const EXEMPT_SELECTOR = ":disabled, [aria-disabled=true], [aria-hidden=true], [inert], svg";
  const root = document.documentElement;
  const body = document.body ?? root;
  const getPageOverflow = (axis) =>
    [root, body].map((each) => getComputedStyle(each)[axis]).find((v) => v !== "visible");
  const isScrollDisabled = (axis) => ["hidden", "clip"].includes(getPageOverflow(axis));
  const layout = {
    width: innerWidth,
    height: innerHeight,
    blank: true,
    right: 0,
    bottom: 0,
    rightmost: "",
    scroll_width: isScrollDisabled("overflowX") ? 0 : root.scrollWidth,
    scrolls_down: !isScrollDisabled("overflowY"),
  };
  const texts = [];
  let nodeCount = 0;

  function extendBounds(box, name, { fixed, isOutOfFlow, clip }) {
    if (box.width < 2 || box.height < 2) return;
    layout.blank = false;
    // An out-of-flow element entirely outside the frame is a closed drawer or an inactive slide, not overflow.
    if (fixed || (isOutOfFlow && (box.left >= innerWidth - 1 || box.top >= innerHeight - 1))) return;
    layout.bottom = Math.max(layout.bottom, Math.round(Math.min(box.bottom, clip.bottom) + scrollY));
    const right = Math.round(Math.min(box.right, clip.right) + scrollX);
    if (right > layout.right) Object.assign(layout, { right, rightmost: name });
  }

  function readText(node, element, style, context) {
    const text = node.data.trim().replace(/\s+/g, " ").slice(0, 60);
    if (!text) return;
    const range = new Range();
    range.selectNode(node);
    extendBounds(range.getBoundingClientRect(), `“${text}”`, context);
    const box = range.getClientRects()[0];
    if (!box || context.isExempt || texts.length >= MAX_TEXTS || !/[\p{L}\p{N}]/u.test(text)) return;
    const [x, y, width, height] = [box.x, box.y, box.width, box.height].map(Math.round);
    if (element.getRootNode().elementFromPoint(x + width / 2, y + height / 2) !== element) return;
    texts.push({ text, x, y, width, height, colour: style.webkitTextFillColor });
  }

  function visitElement(element, parent) {
    const style = getComputedStyle(element);
    if (++nodeCount > MAX_NODES || style.display === "none" || style.opacity === "0") return;
    const isVisible = style.display === "contents" || element.checkVisibility({ visibilityProperty: true });
    const inner = element !== root && element !== body;
    const box = element.getBoundingClientRect();
    const context = {
      clip: parent.clip,
      fixed: parent.fixed || style.position === "fixed",
      isOutOfFlow:
        parent.isOutOfFlow || style.position === "absolute" || style.transform + style.translate !== "nonenone",
      isExempt: parent.isExempt || style.opacity < 1 || style.filter !== "none" || element.matches(EXEMPT_SELECTOR),
    };
    if (isVisible && element.matches(CONTENT_SELECTOR)) extendBounds(box, `a <${element.localName}>`, context);
    if (isVisible && box.width * box.height > 0 && isPainted(element, style, inner)) layout.blank = false;
    if (element.localName === "svg") return;
    if (inner && style.overflow !== "visible") {
      const { right, bottom } = parent.clip;
      context.clip = { right: Math.min(box.right, right), bottom: Math.min(box.bottom, bottom) };
    }
    for (const child of [...(element.shadowRoot?.childNodes ?? []), ...element.childNodes]) {
      if (child.nodeType === Node.ELEMENT_NODE) visitElement(child, context);
      else if (child.nodeType === Node.TEXT_NODE && isVisible) readText(child, element, style, context);
    }
  }

  // A custom element may render its content in a closed shadow root.
  function isPainted(element, style, inner) {
    if (style.backgroundImage !== "none" || element.localName.includes("-")) return true;
    return inner && style.backgroundColor !== "rgba(0, 0, 0, 0)";
  }

  visitElement(root, { clip: { right: Infinity, bottom: Infinity } });
  return { layout, texts };
}
