/** Calls `handler` for events inside `selector`, including on elements that are added later. */
export function delegateEvent(type, selector, handler) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handler(element, event);
  });
}
