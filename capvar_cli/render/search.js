// The report's search, and its view of an image. The address says what is shown:
// `#q=bench&group=German&alone=1`, or `#image=ID`. analyses/report_images.py writes the data.
// Users' text only ever becomes text nodes.
"use strict";

const PAGE_SIZE = 24;
const RESULT_CAPTIONS = 3;
const EXAMPLE_CAPTIONS = 8;
const RELATED_NAMES = 12;
const IMAGES_PER_TURN = 1000;
// These scripts put no space between words, or none before a word's ending.
const UNSPACED = /[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Hang}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmr}\p{sc=Mymr}]/u;

const byId = (id) => document.getElementById(id);
const form = byId("search");
const reportTitle = document.title;
const groups = [...form.group.options].map((option) => option.value).filter(Boolean);
const images = new Map();
const lemmas = new Map();

async function load() {
  for (const element of document.querySelectorAll("script[type='application/gzip']")) {
    const packed = atob(element.textContent);
    const bytes = new Uint8Array(packed.length);
    for (let at = 0; at < packed.length; at++) bytes[at] = packed.charCodeAt(at);
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
    const block = await new Response(stream).json();
    for (const image of block.images) images.set(image.id, image);
    for (const [name, lemma] of Object.entries(block.lemmas)) lemmas.set(name, lemma);
  }
}

// Searching

const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

function wholeWords(text, ending = "(?:e?s)?") {
  if (UNSPACED.test(text)) return escaped(text);
  return `(?<![\\p{L}\\p{N}])${escaped(text)}${ending}(?![\\p{L}\\p{N}])`;
}

/** All that a search reads of an image, in one string. It rules most images out quickly. */
function wordsOf(image) {
  if (image.words === undefined) {
    const texts = [image.id];
    for (const caption of image.captions) texts.push(caption.text, caption.text_en);
    for (const thing of image.things) {
      texts.push(thing.name);
      for (const pair of thing.phrases) texts.push(pair[0]);
      for (const pair of thing.facts) texts.push(pair[0]);
    }
    image.words = texts.join("\n").toLowerCase();
  }
  return image.words;
}

/** Done while the reader reads, so that the first search is as quick as the next. */
async function prepareSearch() {
  let done = 0;
  for (const image of images.values()) {
    if (done++ % IMAGES_PER_TURN === 0) await new Promise((resolve) => setTimeout(resolve));
    wordsOf(image);
  }
}

/** `is` tells the names of the very concept, and `isIn` finds it inside a longer text. */
function queryOf(text, inWholeWords = true) {
  // `man:1` is a second man.
  const name = text.toLowerCase().replace(/(?<=\p{L}):\d+\b/gu, "").replace(/\s+/g, " ");
  const lemma = lemmas.get(name) ?? name;
  const spellings = new Set([name, lemma]);
  for (const [spelling, itsLemma] of lemmas) if (itsLemma === lemma) spellings.add(spelling);
  const anywhere = new RegExp(escaped(text), "i");
  const asWords = new RegExp(wholeWords(text), "iu");
  const needed = [...new Set([...spellings, text.toLowerCase()])];
  return {
    text,
    // The first letter that is typed is in nearly every name, and the captions find it anyway.
    mayBeConcept: !/^[a-z]$/i.test(text),
    mayBeIn: (image) => needed.some((spelling) => wordsOf(image).includes(spelling)),
    is: (other) => spellings.has(other.toLowerCase()),
    isIn: (other) => anywhere.test(other) && (!inWholeWords || asWords.test(other)),
  };
}

/** The concepts of an image whose names pass the test. `captions` has each one's phrases to mark. */
function conceptsIn(image, test) {
  let found = null;
  function add(thing, name, captions, phrase) {
    found ??= { things: new Set(), names: new Set(), captions: new Map() };
    found.things.add(thing);
    found.names.add(name);
    for (const at of captions) found.captions.set(at, [...(found.captions.get(at) ?? []), phrase]);
  }
  for (const thing of image.things) {
    const isNamed = test(thing.name);
    for (const [phrase, captions] of thing.phrases) {
      if (isNamed || test(phrase)) add(thing, isNamed ? thing.name : phrase, captions, phrase);
    }
    for (const [fact, captions] of thing.facts) {
      if (!test(fact)) continue;
      add(thing, fact, captions, fact);
      for (const [phrase, naming] of thing.phrases) {
        add(thing, fact, naming.filter((at) => captions.includes(at)), phrase);
      }
    }
  }
  return found;
}

/** How an image answers a query, if it does. It `isExact` where it has the id or the concept. */
function matchOf(image, query) {
  const nothing = () => ({ things: new Set(), names: new Set(), captions: new Map() });
  if (!query.text || image.id === query.text) return { image, ...nothing(), isExact: true, isWhole: true };
  if (!query.mayBeIn(image)) return null;
  let found = query.mayBeConcept && conceptsIn(image, query.is);
  if (found) return { image, ...found, isExact: true };
  found = query.mayBeConcept ? conceptsIn(image, query.isIn) : null;
  image.captions.forEach((caption, at) => {
    if (query.isIn(caption.text) || (caption.text_en && query.isIn(caption.text_en))) {
      found ??= nothing();
      found.captions.set(at, [query.text]);
    }
  });
  if (found) return { image, ...found, words: query.text };
  return query.isIn(image.id) ? { image, ...nothing(), isWhole: true } : null;
}

function matchesOf(text) {
  // Whole words first, so that `car` finds no carpet. A word that is half typed finds its start.
  for (const inWholeWords of [true, false]) {
    const query = queryOf(text, inWholeWords);
    const matches = [...images.values()].map((image) => matchOf(image, query)).filter(Boolean);
    if (matches.length) return matches;
  }
  return [];
}

const captionsOf = (match) => [...(match.isWhole ? match.image.captions.keys() : match.captions.keys())];

function isOfGroup(match, group, alone) {
  match.groups ??= new Set(captionsOf(match).map((at) => match.image.captions[at].group));
  return match.groups.has(group) && (!alone || match.isWhole || match.groups.size === 1);
}

// Parts of the page

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

function addressOf(state) {
  const given = Object.entries(state).filter(([name, value]) => value || (name === "q" && !state.image));
  return `#${new URLSearchParams(given)}`;
}

const isolated = (text) => make("bdi", {}, text);
const link = (text, state) => make("a", { href: addressOf(state) }, isolated(text));
const note = (...parts) => make("p", { className: "note" }, parts);
const joined = (parts, between = ", ") => parts.map((part, at) => (at ? [between, part] : part));
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function picture(shown, alt, className = "") {
  const [src, width, height] = shown ?? [];
  return src && make("img", { src, width, height, alt, className });
}

/** A phrase that the text words otherwise, such as `man ride horse`, is marked word by word. */
function marked(text, phrases) {
  const patterns = phrases.flatMap((phrase) => {
    if (new RegExp(wholeWords(phrase), "iu").test(text)) return wholeWords(phrase);
    const words = phrase.split(" ").filter((word) => word.length > 2);
    return words.map((word) => wholeWords(word.replace(/(?<=...)e$/, ""), "\\p{L}{0,4}"));
  });
  if (!patterns.length) return text;
  patterns.sort((one, other) => other.length - one.length);
  const pieces = text.split(new RegExp(`(${patterns.join("|")})`, "iu"));
  return pieces.map((piece, at) => (at % 2 ? make("mark", {}, piece) : piece));
}

function captionList(match, shown) {
  const items = shown.map((at) => {
    const { group, lang, text, text_en, left_out } = match.image.captions[at];
    const phrases = match.captions.get(at) ?? [];
    // The phrases are English, but what was typed may be in any language.
    const original = make("bdi", {}, marked(text, phrases.filter((phrase) => !text_en || phrase === match.words)));
    if (/^[a-z]{2,3}(-|$)/i.test(lang)) original.lang = lang;
    return make("li", {},
      make("strong", {}, isolated(group)), " ", original,
      text_en && make("div", { className: "note" }, marked(text_en, phrases)),
      left_out && make("div", { className: "note" }, "It does not count: ", isolated(left_out)));
  });
  return make("ul", { className: "captions" }, items);
}

function mergedNames(match) {
  if (!match.isExact) return [];
  return [...match.things].filter((thing) => thing.phrases.length > 1).map((thing) =>
    note("Counted as one thing: ", joined(thing.phrases.map(([phrase]) => isolated(phrase)))));
}

function groupFirst(match, group) {
  const isOwn = (at) => match.image.captions[at].group === group;
  return captionsOf(match).sort((one, other) => isOwn(other) - isOwn(one) || one - other);
}

/** The captions that mention an example's concept, and one of each group that does not. */
function markExamples() {
  for (const part of document.querySelectorAll("[data-concept]")) {
    const image = images.get(part.dataset.image);
    const match = image && matchOf(image, queryOf(part.dataset.concept));
    if (!match) continue;
    const shown = groupFirst(match, part.dataset.group);
    image.captions.forEach(({ group }, at) => {
      if (!shown.some((other) => image.captions[other].group === group)) shown.push(at);
    });
    part.replaceChildren(captionList(match, shown.slice(0, EXAMPLE_CAPTIONS)), ...mergedNames(match));
  }
}

// The results of a search

function resultCard(match, { q, group }) {
  const { id, photo } = match.image;
  return make("li", { className: "card" },
    make("h3", {}, link(id, { image: id, q: match.isWhole ? "" : q })),
    picture(photo, `The image ${id}`),
    captionList(match, groupFirst(match, group).slice(0, RESULT_CAPTIONS)),
    mergedNames(match));
}

function summaryOf(matches, { q, group, alone }) {
  const exact = matches.filter((match) => match.isExact).length;
  if (!q) return `${counted(exact, "image")}${group ? ` with captions of ${group}` : ""}.`;
  const where = group ? ` in ${group}${alone ? " alone" : ""}` : "";
  const within = "within a longer name, a caption or an id";
  if (!matches.length) return `No image has “${q}”${where}.`;
  if (!exact) return `${counted(matches.length, "image")} with “${q}”${where}, ${within}.`;
  const more = matches.length - exact;
  return `${counted(exact, "image")} with “${q}”${where}${more ? `, and then ${more.toLocaleString("en")} with it ${within}` : ""}.`;
}

/** Links that narrow a search: to each group, and to the longer names that were found. */
function narrowing(all, matches, state) {
  const exact = all.filter((match) => match.isExact);
  const byGroup = groups.map((group) => {
    const own = (exact.length ? exact : all).filter((match) => isOfGroup(match, group, state.alone));
    return own.length && link(`${group} (${own.length.toLocaleString("en")})`, { ...state, group });
  }).filter(Boolean);
  const uses = new Map();
  for (const match of matches.filter((match) => !match.isExact)) {
    for (const name of match.names) uses.set(name, (uses.get(name) ?? 0) + 1);
  }
  const names = [...uses.keys()].sort((one, other) => uses.get(other) - uses.get(one) || one.length - other.length);
  const byName = names.slice(0, RELATED_NAMES).map((q) => link(q, { ...state, q }));
  return [
    byGroup.length && note(state.alone ? "Alone in: " : "In: ", joined(byGroup)),
    byName.length && note("Longer names: ", joined(byName)),
  ].filter(Boolean);
}

function showResults(state) {
  const all = matchesOf(state.q);
  const ofGroup = state.group ? all.filter((match) => isOfGroup(match, state.group, state.alone)) : all;
  const rank = (match) => (match.isExact ? (match.isWhole ? 0 : 1) : 2);
  const matches = [...ofGroup].sort((one, other) => rank(one) - rank(other));
  const list = byId("found");
  function showMore() {
    const start = list.children.length;
    list.append(...matches.slice(start, start + PAGE_SIZE).map((match) => resultCard(match, state)));
    byId("more").hidden = list.children.length === matches.length;
    return list.children[start];
  }
  byId("status").textContent = summaryOf(matches, state);
  byId("narrow").replaceChildren(...(state.q ? narrowing(all, matches, state) : []));
  list.replaceChildren();
  showMore();
  byId("more").onclick = () => showMore().querySelector("a").focus();
}

// One image

/** Who says it, as in `German ×2, French`. */
function whoSays(image, captions) {
  const times = new Map();
  for (const at of new Set(captions)) {
    const { group } = image.captions[at];
    times.set(group, (times.get(group) ?? 0) + 1);
  }
  const parts = [...times].map(([group, count]) => [isolated(group), count > 1 && `\u00a0×${count}`]);
  return make("span", { className: "note" }, " (", joined(parts), ")");
}

function thingItem(image, thing, isMatch) {
  function said(pairs, show) {
    const commonest = [...pairs].sort(([, one], [, other]) => other.length - one.length);
    return joined(commonest.map(([text, captions]) => [show(text), whoSays(image, captions)]), "; ");
  }
  const isAnother = image.things.find((first) => first.name === thing.name) !== thing;
  const searched = (q) => link(q, { q });
  const name = searched(thing.name);
  return make("li", {},
    make("h4", {}, isAnother && "another ", isMatch ? make("mark", {}, name) : name),
    make("p", {}, "Named ", said(thing.phrases, (phrase) => make("q", {}, isolated(phrase)))),
    thing.differences.map(([kind, values]) =>
      make("p", { className: "caution" }, `Captions give different ${kind}: `,
        said(values, (value) => make("strong", {}, isolated(value))))),
    thing.facts.length && make("p", { className: "facts" }, said(thing.facts, searched)));
}

function imageParts(image, q) {
  const match = (q && matchOf(image, queryOf(q))) || { image, things: new Set(), captions: new Map() };
  const merges = image.merges.map(([name, into, reason, score]) =>
    make("li", {}, isolated(name), " → ", isolated(into), ` (${reason}, ${score})`));
  const drawing = picture(image.drawing, "The things above, as a graph", "drawn");
  const folded = (title, content) => make("details", {}, make("summary", {}, title), content);
  return [
    make("div", { className: "columns" },
      make("div", {},
        picture(image.photo, `The image ${image.id}`) || note(byId("view").dataset.noPhoto),
        make("h3", {}, counted(image.captions.length, "caption")),
        captionList(match, [...image.captions.keys()])),
      make("div", {},
        make("h3", {}, counted(image.things.length, "thing")),
        make("ul", { className: "things" },
          image.things.map((thing) => thingItem(image, thing, match.things.has(thing)))))),
    merges.length && folded("Why names were merged", make("ul", {}, merges)),
    drawing && folded("The graph", make("div", { className: "scroll", tabIndex: 0 }, drawing)),
  ].filter(Boolean);
}

function showImage({ image: id, q }) {
  const image = images.get(id);
  const absent = make("p", {}, "This page does not hold that image.");
  byId("view-title").replaceChildren("Image ", isolated(id));
  byId("view-parts").replaceChildren(...(image ? imageParts(image, q) : [absent]));
}

// The address

function stateOf(hash) {
  const given = new URLSearchParams(hash.slice(1));
  const group = groups.includes(given.get("group")) ? given.get("group") : "";
  const state = { q: (given.get("q") ?? "").trim(), group, alone: given.get("alone") ? "1" : "" };
  if (given.has("image")) return { ...state, image: given.get("image") };
  return given.has("q") ? state : null;
}

let searched = null; // the address whose results are in the page, which Back finds as they were

function show() {
  const state = stateOf(location.hash);
  const isImage = state?.image !== undefined;
  byId("report").hidden = Boolean(state);
  byId("back").hidden = !state;
  byId("results").hidden = !state || isImage;
  byId("view").hidden = !isImage;
  document.title = isImage ? `${state.image} – ${reportTitle}` : reportTitle;
  if (isImage) showImage(state);
  else if (state && searched !== location.hash) showResults(state);
  byId("status").hidden = !state || isImage;
  if (!isImage) searched = location.hash;
  return state;
}

// The link by which the reader left the findings, or a search's results. They return to it.
const followed = new Map();
const placeOf = (hash) => (stateOf(hash) ? hash : "findings");

function arrive() {
  const isReturning = byId("report").hidden;
  const state = show();
  form.q.value = state?.q ?? "";
  form.group.value = state?.group ?? "";
  form.alone.checked = Boolean(state?.alone);
  form.alone.disabled = !form.group.value;
  const link = followed.get(placeOf(location.hash));
  if (isReturning && link?.offsetParent) {
    link.focus();
  } else if (state) {
    byId(state.image === undefined ? "results-title" : "view-title").focus({ preventScroll: true });
    scrollTo(0, 0);
  } else {
    byId(location.hash.slice(1))?.scrollIntoView();
  }
}

function search(event) {
  const state = { q: form.q.value.trim(), group: form.group.value, alone: "" };
  if (state.group && form.alone.checked) state.alone = "1";
  form.alone.disabled = !state.group;
  const isEmpty = !state.q && !state.group && event.type === "input";
  const address = isEmpty ? "#top" : addressOf(state);
  if (!byId("report").hidden) followed.clear();
  // Typing changes one entry of the history, and does not add one for each letter.
  if (byId("results").hidden) history.pushState(null, "", address);
  else history.replaceState(null, "", address);
  show();
}

async function start() {
  form.hidden = false;
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("status").textContent = "Reading the images…";
  await load();
  markExamples();
  form.addEventListener("input", search);
  form.addEventListener("submit", (event) => {
    const id = form.q.value.trim();
    if (images.has(id)) location.hash = addressOf({ image: id });
    else search(event);
  });
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (link && stateOf(link.hash)) followed.set(placeOf(location.hash), link);
  });
  addEventListener("hashchange", arrive);
  if (form.q.value && !stateOf(location.hash)) search(new Event("input")); // typed in the meantime
  else arrive();
  await prepareSearch();
  document.body.dataset.ready = "";
}

start().catch((error) => {
  byId("status").textContent = `This browser could not read the images (${error.message}). The findings are whole.`;
});
