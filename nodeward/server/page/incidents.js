// The lists of incidents, with their search and filters. The engine sends one page of them.

import { incidentCard } from "./cards.js";
import { h } from "./dom.js";
import { answered, nodeList, section, some } from "./parts.js";
import { howMany, labelOf, needsPerson } from "./states.js";
import { PAGE, chooseIncidents, page, query } from "./store.js";
import { idOf, link, number } from "./words.js";

const AT_FIRST = 8;

const filterBy = (name) => (event) =>
  chooseIncidents({ filters: { ...page.filters, [name]: event.target.value }, limit: PAGE, shown: {} });

function searchBox() {
  const label = "Find a node, fault, pool or GPU";
  return h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    autocapitalize: "none",
    maxlength: 300,
    value: page.filters.search,
    oninput: filterBy("search"),
  });
}

function filter(name, values, labelFor = (value) => value) {
  const chosen = page.filters[name];
  // What is chosen stays on offer, also when no incident has it any more.
  const all = [...new Set([...values, chosen].filter(Boolean))];
  const option = (value) => h("option", { value, selected: value === chosen }, labelFor(value));
  const any = Object.assign(h("option", `Any ${name}`), { value: "" });
  const attributes = { "aria-label": `Filter by ${name}`, "data-key": `filter ${name}`, oninput: filterBy(name) };
  return (chosen || all.length > 1) && h("select", attributes, any, all.map(option));
}

function filters(status) {
  const { search, ...chosen } = page.filters;
  if (howMany(status) <= AT_FIRST && !Object.values(chosen).some(Boolean)) return null;
  return h(
    "div.filters",
    filter("cluster", page.clusters.map((cluster) => cluster.name)),
    filter("pool", status.pools.map((pool) => pool.name)),
    filter("phase", Object.keys(status.counts), (phase) => labelOf({ phase })),
    filter("fault", page.session.choices.faults),
  );
}

function list(key, heading, items, total = items.length) {
  return items.length > 0 && section(key, heading, total, some(key, items, AT_FIRST, incidentCard));
}

function rest({ incidents, total }) {
  const onclick = () => chooseIncidents({ limit: page.limit + PAGE });
  const text = `Loaded ${number(incidents.length)} of ${number(total)} incidents, the most urgent first. Search or filter to find the others.`;
  const more = h("button.quiet", { onclick, "data-key": "load more" }, `Load ${number(Math.min(PAGE, total - incidents.length))} more`);
  return total > incidents.length && h("p.note.rest", h("span", text), more);
}

/** Only without a filter are the totals of the two lists known. */
function lists(status, isFiltered) {
  const needed = howMany(status, needsPerson);
  const totals = isFiltered ? [] : [needed, status.total - needed];
  return [
    rest(status),
    list("needed", "Needs a person", status.incidents.filter(needsPerson), totals[0]),
    list("others", "Healing or waiting", status.incidents.filter((one) => !needsPerson(one)), totals[1]),
  ];
}

function matches(status) {
  const found = page.found?.asked === query() ? page.found : {};
  const search = page.filters.search?.trim() ?? "";
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const isNamed = ({ id }) => words.every((word) => id.toLowerCase().includes(word));
  const nodes = words.length ? [...page.nodes.values()].filter(isNamed) : [];
  const gpu = words.length === 1 && h("a", { href: link("gpu", search) }, "Look for a GPU with this UUID or serial number.");
  const none = section("none", "Incidents", 0, h("p.card.muted", "Nothing matches. ", gpu));
  const hits = new Set(found.view?.incidents.map(idOf));
  // A search never hides a node that needs a person.
  const alsoNeeded = (status?.incidents ?? []).filter((one) => needsPerson(one) && !hits.has(idOf(one)));
  return [
    found.view ? [lists(found.view, true), !hits.size && !nodes.length && none] : section("none", "Incidents", 0, answered(found)),
    nodes.length > 0 && section("found", "Nodes", nodes.length, nodeList("found", nodes, 10)),
    list("also", found.view ? "No match, but needs a person" : "Needs a person", alsoNeeded),
  ];
}

export function incidents() {
  const { status } = page;
  const none = section("none", "Incidents", 0, h("p.card.muted", "No fault is known on any node."));
  const shown = query() ? matches(status) : status && (status.total ? lists(status) : none);
  return [searchBox(), status && filters(status), shown];
}
