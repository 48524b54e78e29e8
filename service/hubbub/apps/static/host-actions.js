// Actions that an app may request outside its frame. The user confirms each, and the result is whether it was done.

export function openLink(address) {
  const url = URL.canParse(address) && new URL(address);
  if (!url || !["https:", "http:"].includes(url.protocol) || url.origin === location.origin) return false;
  if (!confirm(`The app wants to open ${url.href.slice(0, 300)}`)) return false;
  open(url, "_blank", "noopener,noreferrer");
  return true;
}

/** Embedded resources alone: Hubbub's page fetches nothing for an app. */
export function saveFiles(contents) {
  return Array.isArray(contents) && contents.every((each) => each?.resource?.uri && saveFile(each.resource));
}

function saveFile(resource) {
  const name = String(resource.uri).split("/").pop().slice(0, 100) || "download";
  if (!confirm(`The app wants to save the file ${name}`)) return false;
  const data = "text" in resource ? `,${encodeURIComponent(resource.text)}` : `;base64,${resource.blob}`;
  const href = `data:application/octet-stream${data}`;
  Object.assign(document.createElement("a"), { href, download: name }).click();
  return true;
}
