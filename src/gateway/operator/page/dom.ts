// Everything is built from nodes and text, never from markup, because keys hold what strangers sent.

export type Content = Node | string;

export function byId<Type extends HTMLElement = HTMLElement>(id: string): Type {
  return document.getElementById(id) as Type;
}

export function element(tag: string, className: string, ...children: Content[]): HTMLElement {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** `label` names the button for screen readers, and finds it again after a redraw. */
export function button(text: string, className: string, label: string, onClick: () => void): HTMLElement {
  const made = element("button", className, text);
  made.ariaLabel = label;
  made.addEventListener("click", onClick);
  return made;
}

/** Redraws the cells that differ, so that a countdown does not swap a button in mid-click. Focus follows its button. */
export function fillTable(id: string, headings: string[], rows: Content[][], whenEmpty: string): void {
  const table = byId(id);
  const line = (tag: string, cells: Content[]) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const parts =
    rows.length === 0
      ? [element("tbody", "", element("tr", "", element("td", "empty", whenEmpty)))]
      : [element("thead", "", line("th", headings)), element("tbody", "", ...rows.map((cells) => line("td", cells)))];
  const focused = table.contains(document.activeElement) ? document.activeElement?.ariaLabel : undefined;
  const [shown, wanted] = [
    [...table.querySelectorAll("td")],
    parts.flatMap((part) => [...part.querySelectorAll("td")]),
  ];
  if (shown.length !== wanted.length) table.replaceChildren(...parts);
  else
    for (const [index, cell] of wanted.entries())
      if (!cell.isEqualNode(shown[index] ?? null)) shown[index]?.replaceWith(cell);
  if (focused) [...table.querySelectorAll("button")].find((candidate) => candidate.ariaLabel === focused)?.focus();
}
