/** Updates `node` in place to match `target`, which preserves focus, selection, scroll position and open details. */
export function morphNode(node, target) {
  if (node.isEqualNode(target)) return;
  if (node.nodeName !== target.nodeName || node.id !== target.id) {
    node.replaceWith(target);
  } else if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = target.nodeValue;
  } else if (!node.hasAttribute("data-keep")) {
    copyAttributes(node, target);
    morphChildren(node, target);
  }
}

function copyAttributes(node, target) {
  for (const name of new Set([...node.getAttributeNames(), ...target.getAttributeNames()])) {
    if (name === "open" || node.getAttribute(name) === target.getAttribute(name)) continue;
    if (target.hasAttribute(name)) node.setAttribute(name, target.getAttribute(name));
    else node.removeAttribute(name);
  }
}

/** Children are matched by id, and those without an id by order, so an inserted sibling leaves keyed ones in place. */
function morphChildren(node, target) {
  const getKey = (child) => child.id ?? "";
  const candidates = Map.groupBy([...node.childNodes].reverse(), getKey);
  const pairs = [...target.childNodes].map((child) => [candidates.get(getKey(child))?.pop(), child]);
  for (const unmatched of [...candidates.values()].flat()) unmatched.remove();
  let cursor = node.firstChild;
  for (const [match, child] of pairs) {
    // An element with an id is never moved past others, because a move resets its focus and reloads its frames.
    while (match?.id && cursor && cursor !== match) cursor = cursor.nextSibling;
    if (match && match === cursor) cursor = cursor.nextSibling;
    else node.insertBefore(match ?? child, cursor);
    if (match) morphNode(match, child);
  }
}
