// Colours of boxes, in both themes.

/** @import { Kind, Profile } from "./data.js" */

/** @type {Partial<Record<Kind, string>>} */
export const KIND_LABELS = { program: "Program", inlined: "Inlined", library: "Library", jit: "JIT", kernel: "Kernel" };

export function isDark() {
  return document.documentElement.classList.contains("dark");
}

/** @param {string} name A property of the style sheet. */
export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

/**
 * @param {number} hue
 * @param {number} saturation
 * @param {number} strength From 0, which is close to the page's own colour, to 1.
 */
function tint(hue, saturation, strength) {
  const [vividness, lightness] = isDark() ? [0.62, 17 + 27 * strength] : [1, 95 - 32 * strength];
  return `hsl(${hue} ${saturation * vividness}% ${lightness}%)`;
}

/**
 * @param {Profile} profile
 * @param {Kind} kind
 * @param {number} [func] Varies the shade, so that neighbours differ.
 */
export function kindColour(profile, kind, func) {
  const [hue, saturation] = profile.hues[kind];
  const shift = func === undefined ? 0 : ((func * 0.618) % 1) - 0.5;
  return tint(hue + 7 * shift, saturation, (saturation < 20 ? 0.35 : 0.65) + 0.25 * shift);
}

/** @param {number} change From -1, for a share that is gone, to 1, for one that is new. */
export function changeColour(change) {
  const strength = Math.sqrt(Math.abs(change));
  return tint(change > 0 ? 4 : 215, 90 * Math.min(1, 3 * strength), 0.15 + 0.85 * strength);
}

export const waitingColour = () => tint(215, 22, 0.62);
export const matchColour = () => tint(305, 85, 0.7);
export const mutedColour = () => tint(220, 10, 0.18);
