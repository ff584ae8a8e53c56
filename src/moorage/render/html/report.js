// Pages and searches the report's lists. Their items are markup that the templates have rendered and escaped:
// nothing that is typed here, and no name from the cluster, is ever made into markup by this script.

const SEARCH_DELAY_MS = 120;
const ENTITIES = { "&lt;": "<", "&gt;": ">", "&#34;": '"', "&#39;": "'", "&amp;": "&" };
const search = document.getElementById("search");
const found = document.getElementById("found");
const sections = [...document.querySelectorAll("main > section")];
const policy = window.trustedTypes?.createPolicy("moorage", { createHTML: (markup) => markup });

const lists = await unpack(document.getElementById("lists").textContent);
const indexes = new Map(); // list number -> the text of each item, and the numbers of the lists inside it
let matches = new Map(); // list number -> the items that hold the query
let query = "";

function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

function button(text, onclick) {
  return element("button", text, { type: "button", onclick });
}

function number(count) {
  return count.toLocaleString("en");
}

// Searching

function normal(text) {
  return text.replace(/\s+/g, " ").toLowerCase();
}

function indexOf(list) {
  if (!indexes.has(list)) {
    const entry = (markup) => ({
      text: normal(
        markup
          .replace(/<p class="more".*?<\/p>|<(svg|thead|figcaption)[^]*?<\/\1>|<[^>]*>/g, " ")
          .replace(/&(?:lt|gt|#34|#39|amp);/g, (entity) => ENTITIES[entity]),
      ),
      inner: Array.from(markup.matchAll(/ data-list="(\d+)"/g), (match) => Number(match[1])),
    });
    indexes.set(list, lists[list].map(entry));
  }
  return indexes.get(list);
}

function matching(list) {
  if (!query) return lists[list];
  if (!matches.has(list)) {
    const index = indexOf(list);
    const holds = (_, at) => index[at].text.includes(query) || index[at].inner.some((inner) => matching(inner).length);
    matches.set(list, lists[list].filter(holds));
  }
  return matches.get(list);
}

function highlight(item) {
  const pattern = new RegExp(`(${query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
  const walker = document.createTreeWalker(item, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts) {
    if (pattern.test(text.data) && !text.parentElement.closest("mark, svg, thead, figure, button, .more")) {
      const pieces = element("span", "");
      pieces.append(...text.data.split(pattern).map((piece, at) => (at % 2 ? element("mark", piece) : piece)));
      text.replaceWith(pieces);
    }
  }
  // Unfold as little as shows why the item is here.
  for (let at = item.querySelector("mark"); at && at !== item; at = at.parentElement) {
    if (at.parentElement.matches("details") && !at.matches("summary")) at.parentElement.open = true;
  }
}

function runSearch() {
  const wanted = normal(search.value).trim();
  if (wanted === query) return;
  query = wanted;
  matches = new Map();
  const titles = [];
  for (const section of sections) {
    const boxes = listsIn(section);
    section.hidden = Boolean(query) && !boxes.some((box) => matching(Number(box.dataset.list)).length);
    if (section.hidden) continue;
    boxes.forEach((box) => fill(box));
    titles.push(section.querySelector("h2").textContent);
  }
  const result = titles.length ? `is in: ${titles.join(", ")}.` : "is nowhere in this report.";
  found.textContent = query ? `"${search.value.trim()}" ${result}` : "";
  drawNavigation();
  window.scrollTo(0, 0);
}

// Paging

function listsIn(root) {
  const outer = root.closest("[data-list]");
  return [...root.querySelectorAll("[data-list]")].filter((box) => box.parentElement.closest("[data-list]") === outer);
}

function itemsOf(box) {
  const list = Number(box.dataset.list);
  // With no match in it, a list is here because of the item that holds it, so all of it is of interest.
  const items = matching(list).length ? matching(list) : lists[list];
  return "reversed" in box.dataset ? [...items].reverse() : items;
}

function fill(box) {
  box.querySelector("[data-items]").replaceChildren();
  extend(box, Number(box.dataset.page));
}

function extend(box, count) {
  const holder = box.querySelector("[data-items]");
  const markup = itemsOf(box).slice(holder.children.length, holder.children.length + count).join("");
  const template = document.createElement("template");
  template.innerHTML = policy ? policy.createHTML(markup) : markup;
  const added = [...template.content.children];
  holder.append(...added);
  for (const item of added) {
    if (query) listsIn(item).forEach((inner) => fill(inner));
    equip(item);
    if (query) highlight(item);
  }
  drawFooter(box);
  return added;
}

function drawFooter(box) {
  const footer = box.querySelector(":scope > .more");
  const shown = box.querySelector("[data-items]").children.length;
  const total = itemsOf(box).length;
  const all = lists[Number(box.dataset.list)].length;
  const step = Math.min(total - shown, Math.max(shown, 24), 200);
  const among = total < all ? `${number(total)} matching, of ${number(all)}` : number(all);
  footer.hidden = shown === all;
  footer.replaceChildren(element("span", step ? `Showing ${number(shown)} of ${among}.` : `${among}.`));
  if (!step) return;
  footer.append(button(`Show ${step} more`, () => focusOn(extend(box, step)[0])));
  if ("reversible" in box.dataset) {
    footer.append(button("reversed" in box.dataset ? "Fullest first" : "Emptiest first", () => reverse(box)));
  }
}

function reverse(box) {
  box.toggleAttribute("data-reversed");
  fill(box);
  box.querySelector(":scope > .more > :last-child").focus();
}

function focusOn(item) {
  item.tabIndex = -1;
  item.focus();
}

// Controls, which would be dead without this script

function equip(root) {
  root.querySelectorAll("[data-list]").forEach(drawFooter);
  for (const command of root.querySelectorAll(".command:not(:has(button))")) {
    command.append(button("Copy", (event) => copy(command.querySelector("code"), event.target)));
  }
}

async function copy(code, source) {
  try {
    await navigator.clipboard.writeText(code.textContent);
    source.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code); // a viewer that withholds the clipboard still lets the user copy
    source.textContent = "Selected";
  }
  setTimeout(() => (source.textContent = "Copy"), 1500);
}

function drawNavigation() {
  const link = (section) => element("a", section.querySelector("h2").textContent, { href: `#${section.id}` });
  document.querySelector("nav").replaceChildren(...sections.filter((section) => !section.hidden).map(link));
}

let timer;
search.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(runSearch, SEARCH_DELAY_MS);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.select();
    search.focus();
  } else if (event.key === "Escape") {
    search.value = "";
    runSearch();
  }
});
document.getElementById("theme").addEventListener("change", (event) => {
  document.documentElement.dataset.theme = event.target.value;
});
equip(document);
drawNavigation();
document.querySelector(".tools").hidden = false;
