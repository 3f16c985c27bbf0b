import { count, duration } from "../wording.ts";
import { element } from "./dom.ts";

const HEIGHT = 100;
const LOWEST_BAR = 2;

/** A bar for each step. Each series has a scale of its own, because a flood's refusals would flatten the failures. */
export function chart(name: "failures" | "refusals", values: readonly number[], stepMs: number): HTMLElement {
  const total = values.reduce((sum, value) => sum + value, 0);
  const peak = Math.max(...values);
  const description = `${name}, at most ${count(peak)} in ${duration(stepMs)}`;
  const svg = svgElement("svg", {
    viewBox: `0 0 ${values.length} ${HEIGHT}`,
    preserveAspectRatio: "none",
    class: name,
    role: "img",
    "aria-label": `${count(total)} ${description}`,
  });
  for (const [x, value] of values.entries()) {
    const height = Math.max(LOWEST_BAR, (value / peak) * HEIGHT);
    if (value > 0) svg.append(svgElement("rect", { x, y: HEIGHT - height, width: 0.8, height }));
  }
  const axis = element(
    "div",
    "axis",
    element("span", "", `${duration(values.length * stepMs)} ago`),
    element("span", "", "now"),
  );
  return element("figure", "", element("figcaption", "", element("strong", "", count(total)), description), svg, axis);
}

function svgElement(tag: string, attributes: Record<string, string | number>): SVGElement {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  return made;
}
