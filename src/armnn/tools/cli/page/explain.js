"use strict";
// Names reach the page as text nodes only, never as markup.

const byId = (id) => document.getElementById(id);
const layers = JSON.parse(byId("layers").textContent);
const picture = byId("picture");
const marks = [...picture.querySelectorAll("[data-layer]")];
const indexOf = (mark) => Number(mark.dataset.layer);

const readers = layers.map(() => new Set());
layers.forEach((layer, index) => layer.reads.forEach((read) => readers[read.from]?.add(index)));

let chosen = null;
let highlighted = layers.map((_, index) => index);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function backendOf(layer) {
  return element("span", `backend ${layer.colour}`, layer.backend);
}

function linkTo(index) {
  const link = element("button", "link", layers[index].name);
  link.addEventListener("click", () => choose(index));
  return link;
}

function list(title, items) {
  if (items.length === 0) return [];
  const rows = items.map((lines) => element("li", "", ...lines.map((l) => element("div", "", l))));
  return [element("div", "", element("h3", "", title), element("ul", "", ...rows))];
}

function describeRead(read) {
  const source = layers[read.from];
  if (!source) return [read.type, element("span", "muted", read.from)];
  const transfer = read.transfer ? [`transferred from ${source.backend} (${read.transfer})`] : [];
  return [read.type, linkTo(read.from), ...transfer.map((text) => element("span", "muted", text))];
}

function show(index) {
  const layer = layers[index];
  byId("details").replaceChildren(
    element("div", "", element("h2", "", layer.op), element("p", "muted", layer.name)),
    ...list("Runs on", [[backendOf(layer)]]),
    ...list("Inside", layer.within.map(([owner, body]) => [linkTo(owner), body])),
    ...list("Handed to another backend", layer.fallback ? [[layer.fallback]] : []),
    ...list("Time", layer.time ? [[layer.time]] : []),
    ...list("Declined by", layer.declined.map(([id, reason]) => [element("b", "", id), reason])),
    ...list("Reads", layer.reads.map(describeRead)),
    ...list("Makes", layer.makes.map((type) => [type])),
    ...list("Read by", [...readers[index]].map((reader) => [linkTo(reader)])),
  );
}

function choose(index) {
  chosen = index;
  for (const mark of marks) mark.classList.toggle("chosen", indexOf(mark) === index);
  if (index !== null) show(index);
}

// Fades all other layers. Without indices, none.
function highlight(indices) {
  highlighted = indices ?? layers.map((_, index) => index);
  const kept = new Set(highlighted);
  for (const mark of marks) mark.classList.toggle("faded", !kept.has(indexOf(mark)));
  const [some, all] = [kept.size, layers.length].map((count) => count.toLocaleString("en"));
  byId("clear").textContent = `${some} of ${all} layers: show all`;
  byId("clear").hidden = !indices;
  choose(indices?.[0] ?? null);
}

function showAll() {
  byId("search").value = "";
  highlight(null);
}

function revealChosen() {
  picture.querySelector(".chosen")?.scrollIntoView({ block: "center" });
}

picture.addEventListener("mouseover", (event) => {
  const mark = event.target.closest("[data-layer]");
  if (mark && chosen === null) show(indexOf(mark));
});

document.addEventListener("click", (event) => {
  const mark = event.target.closest("[data-layer]");
  const group = event.target.closest("[data-layers]");
  if (mark) {
    choose(indexOf(mark) === chosen ? null : indexOf(mark));
  } else if (group) {
    byId("search").value = "";
    highlight(group.dataset.layers.trim().split(" ").map(Number));
    revealChosen();
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") showAll();
  if (event.target === byId("search")) return;
  const here = chosen ?? -1;
  const next = {
    ArrowRight: highlighted.find((index) => index > here),
    ArrowLeft: highlighted.findLast((index) => index < here),
  }[event.key];
  if (next !== undefined) choose(next);
});

byId("clear").addEventListener("click", showAll);

byId("search").addEventListener("input", (event) => {
  const words = event.target.value.toLowerCase().split(" ").filter(Boolean);
  const matches = layers.flatMap((layer, index) => {
    const text = `${layer.name} ${layer.op} ${layer.backend}`.toLowerCase();
    return words.every((word) => text.includes(word)) ? [index] : [];
  });
  highlight(words.length ? matches : null);
});

byId("shade")?.addEventListener("change", (event) => {
  // The slowest hundredth all get the full colour, so that one outlier does not wash out the rest.
  const times = layers.map((layer) => layer.ns ?? 0).sort((a, b) => b - a);
  const slow = times[Math.floor(times.length / 100)] || 1;
  for (const mark of marks) {
    const heat = Math.min((layers[indexOf(mark)].ns ?? 0) / slow, 1);
    mark.style.setProperty("--heat", `${100 * heat}%`);
  }
  byId("split").classList.toggle("shaded", event.target.checked);
});
