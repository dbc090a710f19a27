// What has happened in a period: totals, plots, and what failed most.

import { field } from "./dialog.js";
import { h, sentence } from "./dom.js";
import { now } from "./engine.js";
import { gpuLink } from "./history.js";
import { answered, back, section, some, title } from "./parts.js";
import { plot } from "./plot.js";
import { lookUp, page, route } from "./store.js";
import { amount, count, faultNames, idOf, link, moment, span } from "./words.js";

const DAY = 86_400_000;
const PERIODS = { 1: "24 hours", 7: "7 days", 30: "30 days", 365: "1 year" };
const GROUPS = { "": "None", pool: "Pool", cluster: "Cluster", fault: "Fault", model: "Model" };
const TOTALS = {
  incidents: "incidents",
  stillOpen: "still open",
  gpuHoursLost: "GPU-hours lost",
  peakUnavailable: "nodes out at most",
};
const COUNTS = {
  cordoned: "Cordoned",
  released: "Released",
  pluginRestarts: "Device plugin restarts",
  gpuResets: "GPU resets",
  reboots: "Reboots",
  powerCycles: "Power cycles",
  replacements: "Replacements",
  forcedDrains: "Forced drains",
  tickets: "Tickets",
  approvalsAsked: "Approvals asked for",
  alarms: "Alarms",
  breakerTrips: "Breaker trips",
  hoursQueued: "Hours queued",
  hoursFaultyInService: "Hours that faulty nodes took jobs",
};

const hours = (value) => (value === null ? "–" : span(value * 3_600_000));
const address = (report, by) => `#${new URLSearchParams({ report, ...(by && { by }) })}`;

/** `period` is a number of days, or two dates with ".." between them. Both dates count. */
function query(period, by) {
  const [first, last] = period.split("..").map((date) => Date.parse(`${date}T00:00Z`));
  const times = period in PERIODS ? { since: now() - period * DAY } : { since: first, until: last + DAY };
  const dates = Object.entries(times).map(([key, time]) => [key, new Date(time).toJSON()]);
  return `api/v1/report?${new URLSearchParams([...dates, ...(by ? [["by", by]] : [])])}`;
}

function controls(period, by) {
  const tabs = (label, options, chosen, to) =>
    h(
      "nav.tabs",
      { "aria-label": label },
      h("span.muted", label),
      Object.entries(options).map(([key, text]) => h("a", { href: to(key), "aria-current": key === chosen && "true" }, text)),
    );
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = address([...new FormData(event.target).values()].join(".."), by);
  };
  const [first, last] = period in PERIODS ? [] : period.split("..");
  const date = (label, value) => field(label, label, { type: "date", required: true, value });
  return h(
    "div.controls",
    tabs("Period", PERIODS, period, (key) => address(key, by)),
    tabs("By", GROUPS, by, (key) => address(period, key)),
    h(
      "details",
      { open: Boolean(first) },
      h("summary", "Other dates (UTC)"),
      h("form.dates", { onsubmit }, date("From", first), date("To", last), h("button", "Show")),
    ),
  );
}

function table(key, heading, columns, items, cells) {
  const row = (item) => h("tr", cells(item).map((cell, at) => (at ? h("td", cell) : h("th", { scope: "row" }, cell))));
  const [rows, more] = some(key, items, 10, row);
  const head = h("thead", h("tr", columns.map((column) => h("th", column))));
  return items.length > 0 && section(key, heading, 0, h("div.card.rows", h("table", head, h("tbody", rows)), more));
}

function offenders(key, heading, items) {
  const row = (one) => {
    const node = h("a", { href: link("node", idOf(one)) }, page.several ? idOf(one) : one.node);
    const facts = [count(one.incidents, "incident"), `${amount(one.gpuHoursLost)} GPU-hours`];
    return h(
      "div.row",
      h("b", one.gpu ? gpuLink(one.gpu) : node),
      h("span.muted", facts.join(" · ")),
      h("p", one.why || faultNames(one.faults)),
      one.gpu && h("p.muted", "Last in ", node),
    );
  };
  return items.length > 0 && section(key, heading, 0, h("div.card.rows", some(key, items, 5, row)));
}

function body({ figures, coverage, by, groups, series }) {
  const total = ([key, label]) => h("div.figure.card", h("b", amount(figures[key])), h("span", label));
  const counts = Object.entries(COUNTS).filter(([key]) => figures[key]);
  const group = ({ name, figures: its }) => [name, ...[its.incidents, its.tickets, its.gpuHoursLost].map(amount)];
  const repair = (one) => [faultNames([one.fault]), amount(one.incidents), hours(one.medianHours), hours(one.longestHours)];
  const queue = (one) => [one.limit, amount(one.incidents), hours(one.hours), hours(one.longestHours)];
  const work = (one) => [faultNames([one.kind]), ...[one.nodes, one.reboots, one.gpuHoursLost].map(amount)];
  const plots = series?.points.length > 0 && [
    plot("New incidents", series, ["incidents", "", "person"]),
    plot("Faulty nodes out of service", series, ["peakUnavailable", "", "repair"]),
    plot("GPU-hours lost", series, ["gpuHoursLost", "to faults", "rebooting"], ["plannedGpuHours", "to planned work", "cordoned"]),
  ];
  return [
    h("p.muted", `From ${moment(figures.start).slice(0, 16)} to ${moment(figures.end).slice(0, 16)} UTC`),
    coverage.map((line) => h("p.note.watched", sentence(line))),
    h("div.figures", Object.entries(TOTALS).map(total)),
    h(
      "div.columns",
      h(
        "div",
        table("groups", `By ${by}`, [GROUPS[by], "Incidents", "Tickets", "GPU-hours lost"], groups, group),
        plots && section("plots", "Over time", 0, plots),
        table("counts", "What was done", [], counts, ([key, label]) => [label, amount(figures[key])]),
      ),
      h(
        "div",
        table("repairs", "From fault to release", ["Fault", "Incidents", "Median", "Longest"], figures.repairs, repair),
        offenders("nodes", "Nodes that failed most", figures.worstNodes),
        offenders("gpus", "GPUs that failed most", figures.worstGpus),
        table("queued", "What nodes waited for", ["Limit", "Incidents", "In all", "Longest"], figures.queued, queue),
        table("planned", "Planned work", ["Kind", "Nodes", "Reboots", "GPU-hours lost"], figures.planned, work),
      ),
    ),
  ];
}

export function reportView(period) {
  const by = route().get("by") ?? "";
  const found = lookUp(query(period, by), "", location.hash);
  return h("div.report", { "data-key": "report" }, back(), title("Report"), controls(period, by), answered(found, body));
}
