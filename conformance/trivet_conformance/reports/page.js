"use strict";

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);
const OUTCOMES = ["failed", "blocked", "known gap", "passed", "unsupported"]; // the gravest first
const classOf = (outcome) => outcome.replace(" ", "-");
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

// Strings become text nodes, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  const body = rows.map((cells) => row("td", cells));
  return element("table", { className: "plain" }, row("th", headings), body);
}

const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? element("code", {}, part) : part));
const tally = (counts) => Object.entries(counts).map(([name, n]) => `${n.toLocaleString("en")} ${name}`).join(", ");
const showUlps = (ulps) => (ulps >= 1e4 ? ulps.toExponential(0) : ulps.toFixed(ulps && ulps < 10 ? 1 : 0));

// A failure such as a wrong NaN has no size, and must not read as an error of 0.
function worstError(ulps, cases) {
  const isExact = cases("passed") && !cases("failed") && !cases("blocked") && !cases("known gap");
  return ulps || isExact ? showUlps(ulps) : "";
}

function showSummary() {
  const verdict = run.passed ? "passed" : "failed";
  Object.assign(byId("verdict"), { className: verdict, textContent: verdict });
  byId("settings").append(Object.entries(run.settings).map((pair) => pair.join(": ")).join("  ·  "));
  if (run.problem) byId("settings").after(element("p", { className: "problem" }, run.problem));
  byId("cards").append(...run.devices.map(card));
  byId("cards").after(...run.leftOut.map((why) => element("p", { className: "note" }, `Left out: ${why}`)));
}

function card(device) {
  const bar = Object.entries(device.counts).map(([outcome, n]) => {
    const part = element("span", { className: classOf(outcome) });
    part.style.flexGrow = n;
    return part;
  });
  const kinds = {};
  for (const [name, { kind }] of Object.entries(device.functions)) {
    if (!name.startsWith("Backend.")) kinds[kind] = (kinds[kind] ?? 0) + 1;
  }
  return element(
    "div", { className: "card" },
    element("h3", {}, device.name),
    bar.length > 0 && [element("div", { className: "bar" }, bar), element("p", {}, `Cases: ${tally(device.counts)}`)],
    tally(kinds) && element("p", { className: "note" }, `Functions: ${tally(kinds)}`),
    device.deviations.map((pair) => element("p", { className: "note" }, "Declares ", element("code", {}, pair.join(" = ")))),
    device.suggestions.map((line) => element("p", { className: "note" }, "Some failures would pass with ", element("code", {}, line))),
    device.problem && element("p", { className: "problem" }, device.problem),
  );
}

function failure(device, fault, open) {
  const blocks = fault.blocked ? `, which blocks ${fault.blocked.toLocaleString("en")} more` : "";
  const cases = fault.shown.flatMap(({ id, detail, script }) => [
    element("h3", {}, id),
    element("pre", {}, detail),
    script && element("pre", { className: "script", title: "Paste this to reproduce it" }, script),
  ]);
  const rest = fault.failed - fault.shown.length;
  return element(
    "details", { open },
    element("summary", {}, element("b", {}, fault.function), ` on ${device.name}: ${fault.failed} failed${blocks}`),
    cases,
    rest > 0 && element("p", { className: "note" }, `The other ${rest} are in the report of --json or --junit.`),
  );
}

function showFailures() {
  const faults = run.devices.flatMap((device) => device.faults.map((fault) => failure(device, fault, false)));
  if (faults.length === 1) faults[0].open = true;
  byId("failures").hidden = !faults.length;
  byId("failures").append(...faults);
}

function showAppendices() {
  const gaps = run.devices.flatMap(({ name, knownGaps }) =>
    knownGaps.map(([glob, reason]) => [name, element("code", {}, glob), reason]));
  byId("gaps").hidden = !gaps.length;
  byId("gaps").append(table(["Backend", "Cases", "Reason"], gaps));
  const tolerances = Object.entries(run.tolerances).map((row) => row.map(withCode));
  byId("tolerances").append(table(["Operation", "Allowed error"], tolerances));
  byId("versions").append(element("p", { className: "note" }, Object.entries(run.versions).map((pair) => pair.join(" ")).join("  ·  ")));
}

function inspect(device, name) {
  const { kind, cells } = device.functions[name];
  const rows = run.columns.filter((column) => cells[column]).map((column) => {
    const { counts, ulps = 0, worst, notes = [] } = cells[column];
    const remarks = [worst && element("code", {}, `${worst}\n`), notes.join("\n")];
    return [column, tally(counts), column === "gradient" ? "" : worstError(ulps, (name) => counts[name]), remarks];
  });
  byId("inspector").replaceChildren(
    element("form", { method: "dialog" }, element("button", {}, "Close")),
    element("h3", {}, `${name} on ${device.name}: ${kind}`),
    table(["Input", "Cases", "Ulps", "Worst case, and notes"], rows),
    ...device.faults.filter((fault) => fault.function === name).map((fault) => failure(device, fault, true)),
  );
  byId("inspector").showModal();
}

function mark(column, cell) {
  if (!cell) return element("td", { className: "mark" });
  const outcome = OUTCOMES.find((name) => cell.counts[name]);
  const look = outcome === "passed" && cell.counts.unsupported ? "partly" : classOf(outcome);
  const title = `${column}: ${tally(cell.counts)}${cell.ulps ? `, worst ${showUlps(cell.ulps)} ulps` : ""}`;
  return element("td", { className: `mark ${look}`, title });
}

// One function on one device, within the columns on show.
function view(device, name, columns) {
  const own = device.functions[name];
  const cells = columns.map((column) => own?.cells[column]);
  const present = cells.filter(Boolean);
  const ulps = Math.max(0, ...present.map((cell) => cell.ulps ?? 0));
  const cases = (outcome) => sum(present.map((cell) => cell.counts[outcome] ?? 0));
  return { device, kind: present.length ? own.kind : "", cells, ulps, cases };
}

function matrixRow({ name, views }, columns) {
  const cells = views.flatMap(({ device, kind, cells, ulps, cases }) => {
    const own = [
      element("td", { className: "kind", tabIndex: kind ? 0 : -1 }, kind),
      ...cells.map((cell, n) => mark(columns[n], cell)),
      element("td", { className: "ulps" }, worstError(ulps, cases)),
    ];
    own[0].dataset.kind = kind;
    if (kind) {
      for (const cell of own) cell.onclick = () => inspect(device, name);
      own[0].onkeydown = (event) => {
        if (event.key !== "Enter") return;
        event.preventDefault(); // or the same key would press Close
        inspect(device, name);
      };
    }
    return own;
  });
  return element("tr", { className: "operation" }, element("th", { scope: "row" }, name), cells);
}

function matrixHead(devices, columns) {
  const names = devices.map(({ name }) => element("th", { className: "device", colSpan: columns.length + 2 }, name));
  const labels = devices.flatMap(() => [
    element("th", { className: "kind" }),
    ...columns.map((column) => element("th", { className: "column" }, element("span", {}, column))),
    element("th", { className: "ulps" }, "ulps"),
  ]);
  return element(
    "thead", {},
    element("tr", {}, element("th", {}), names),
    element("tr", {}, element("th", {}, "operation"), labels),
  );
}

const tested = run.devices.filter((device) => Object.keys(device.functions).length);

function showMatrix() {
  const [search, family, column, outcome, kind, order] =
    ["search", "family", "column", "outcome", "kind", "order"].map((id) => byId(id).value);
  const boxes = byId("devices").querySelectorAll("input");
  const devices = tested.filter((_, n) => boxes[n].checked);
  const columns = column ? [column] : run.columns;
  const matches = (own) => own.kind && (!kind || own.kind === kind) && (!outcome || own.cases(outcome));
  const rows = run.rows
    .filter(([name, own]) => name.toLowerCase().includes(search.trim().toLowerCase()) && (!family || own === family))
    .map(([name, group]) => ({ name, group, views: devices.map((device) => view(device, name, columns)) }))
    .filter((row) => row.views.some(matches));
  const worst = (row) => Math.max(...row.views.map((own) => own.ulps));
  if (order) rows.sort((a, b) => worst(b) - worst(a));
  const body = element("tbody", {});
  rows.forEach((row, n) => {
    if (!order && row.group !== rows[n - 1]?.group) {
      const rest = element("td", { colSpan: devices.length * (columns.length + 2) });
      body.append(element("tr", { className: "family" }, element("th", {}, row.group), rest));
    }
    body.append(matrixRow(row, columns));
  });
  byId("matrix").replaceChildren(matrixHead(devices, columns), body);
  byId("shown").value = `${rows.length} of ${run.rows.length} operations`;
}

function setUpFilters() {
  const offer = (id, names) => byId(id).append(...[...names].map((name) => new Option(name)));
  offer("family", new Set(run.rows.map(([, family]) => family)));
  offer("column", run.columns);
  offer("outcome", OUTCOMES);
  byId("devices").append(...tested.map(({ name }) =>
    element("label", {}, element("input", { type: "checkbox", checked: true }), ` ${name}`)));
  const keys = [...OUTCOMES.map((name) => [classOf(name), name]), ["partly", "passed where supported"]];
  byId("legend").append(...keys.map(([look, name]) =>
    element("span", {}, element("span", { className: `mark ${look}` }), name)));
  byId("filters").oninput = showMatrix;
  byId("filters").onsubmit = (event) => event.preventDefault();
}

showSummary();
showFailures();
setUpFilters();
showMatrix();
showAppendices();
