// Runs in the host's page. Returns the low-contrast texts in a screenshot, and a WebP copy of it.
async ({ png, texts }) => {
  const MIN_CONTRAST_RATIO = 3;
  const image = Object.assign(new Image(), { src: `data:image/png;base64,${png}` });
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0);
  const swatch = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

  const getChannels = (colour) => [colour >> 16, (colour >> 8) & 255, colour & 255];
  const packRgb = (data, at = 0) => (data[at] << 16) | (data[at + 1] << 8) | data[at + 2];
  const toHex = (colour) => `#${colour.toString(16).padStart(6, "0")}`;
  const toLinear = (value) => (value <= 10 ? value / 3294.6 : ((value / 255 + 0.055) / 1.055) ** 2.4);
  const getLuminance = (colour) =>
    getChannels(colour).reduce((sum, v, i) => sum + toLinear(v) * [0.2126, 0.7152, 0.0722][i], 0);
  const getContrast = (one, other) => {
    const [dark, light] = [one, other].map(getLuminance).sort((a, b) => a - b);
    return (light + 0.05) / (dark + 0.05);
  };

  function paint(...layers) {
    swatch.clearRect(0, 0, 1, 1);
    for (const layer of layers) {
      swatch.fillStyle = layer;
      swatch.fillRect(0, 0, 1, 1);
    }
    return swatch.getImageData(0, 0, 1, 1).data;
  }

  // The pixels must agree with the stylesheet, since shadows and outlines also make text readable.
  function findLowContrast({ text, x, y, width, height, colour }) {
    const inside = x >= 0 && y >= 0 && x + width <= image.width && y + height <= image.height;
    if (!inside || width < 3 || height < 6 || paint(colour)[3] === 0) return [];
    const { data } = context.getImageData(x, y + 1, width, height - 2);
    const counts = new Map();
    for (let at = 0; at < data.length; at += 4) counts.set(packRgb(data, at), (counts.get(packRgb(data, at)) ?? 0) + 1);
    // A shadow breaks the background into many shades, each rarer than the text colour.
    const textColour = packRgb(paint(colour));
    if (counts.get(textColour) < data.length / 8) counts.delete(textColour);
    const [background] = [...counts].reduce((most, each) => (each[1] > most[1] ? each : most));
    const foreground = packRgb(paint(toHex(background), colour));
    const ratio = getContrast(foreground, background);
    const isReadable = (pixel) => getContrast(pixel, background) >= MIN_CONTRAST_RATIO;
    if (isReadable(foreground) || [...counts.keys()].some(isReadable)) return [];
    return [{ text, colour: toHex(foreground), background: toHex(background), ratio: Math.floor(ratio * 10) / 10 }];
  }

  const violations = texts.flatMap(findLowContrast).sort((a, b) => a.ratio - b.ratio);
  return { faint: violations.slice(0, 10), screenshot: canvas.toDataURL("image/webp", 0.9) };
}
