// Real clients give an app an origin, and so storage. A frame without one gets in-memory storage,
// which is reported to the host so that it can be restored after a reload.
function installStorage(savedStorage) {
  if (origin !== "null") return;
  const storage = {};
  const reportStorage = () => postToHost({ method: "ui/notifications/sandbox-state", params: { storage } });
  for (const name of ["localStorage", "sessionStorage"]) {
    storage[name] = Object.assign(createMemoryStorage(reportStorage), savedStorage?.[name]);
    Object.defineProperty(window, name, { value: storage[name], configurable: true });
  }
  const cookies = new Map();
  Object.defineProperty(document, "cookie", {
    get: () => [...cookies.values()].join("; "),
    set: (text) => cookies.set(String(text).split("=")[0].trim(), String(text).split(";")[0].trim()),
  });
}

function createMemoryStorage(onChange) {
  const items = Object.create({
    getItem: (key) => (Object.hasOwn(items, key) ? items[key] : null),
    setItem(key, value) {
      items[key] = String(value);
      onChange();
    },
    removeItem(key) {
      delete items[key];
      onChange();
    },
    clear: () => Object.keys(items).forEach(items.removeItem),
    key: (index) => Object.keys(items)[index] ?? null,
    get length() {
      return Object.keys(items).length;
    },
  });
  return items;
}
