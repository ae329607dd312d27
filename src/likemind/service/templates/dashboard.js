const REFRESH_MS = 3000;
const STALE_MS = 60000; // longer than the service waits for its store
const OUTCOMES = { released: "good", refused: "bad", failed: "bad" };
const milliseconds = (value) => `${value.toFixed(value < 10 ? 2 : 0)} ms`;
const badge = (text, kind = "") => make("span", { className: `badge ${kind}` }, text);
const warning = (...text) => make("p", { className: "warning" }, ...text);

// A panel is an element's id, and a function from `GET /status` to its contents.
const panels = new Map();
const panel = (id, build) => panels.set(id, build);

function refresh() {
  return load(byId("problem"), async () => {
    const { turn } = byId("problem");
    const signal = AbortSignal.timeout(STALE_MS);
    const status = await api("GET", "status", undefined, { signal }).catch((error) => {
      byId("all").hidden = true;
      throw error;
    });
    if (turn !== byId("problem").turn) return null;
    byId("all").hidden = false;
    await Promise.all([...panels].map(([id, build]) => load(byId(id), () => build(status), true)));
    return null;
  }, true);
}

function actionButton(label, action) {
  const onclick = (event) => act(event.currentTarget, () => action().then(refresh));
  return make("button", { className: "chip", onclick }, label);
}

panel("warnings", ({ events, model, store_is_up: isUp }) => {
  const unknown = Object.entries(events?.unknown_types ?? {})
    .map(([type, count]) => `“${type}” (${whole(count)})`);
  return [
    isUp ? null : warning("The store cannot be written, so events are refused. Lists are still served."),
    unknown.length ? warning(`Unknown event types: ${unknown.join(", ")}. Check their spelling.`) : null,
    events?.total !== 0 ? null : warning(
      "The store has no events yet. Import your orders with ", code("likemind import FILE --store STORE"),
      ", or send ", make("a", { href: "docs" }, "POST /events"), ".",
      model ? "" : " The first model is trained once there are some."),
  ];
});

panel("tiles", ({ model, events, events_since_release: newer, latency, lists_served: served }) => {
  const tile = (label, value, note) => make("div", { className: "card" },
    make("p", { className: "note" }, label),
    make("p", { className: "big" }, value),
    make("p", { className: "note" }, note));
  const lists = latency.find((row) => row.route.endsWith("/recommendations"));
  const quality = model?.quality;
  return [
    events
      ? tile("Events", whole(events.total), model ? `${whole(newer)} since the release` : "")
      : tile("Events", "Store down", "Lists are still served"),
    tile("Model", model?.spec.split(":")[0] ?? "None yet", model ? moment(model.released) : ""),
    tile("nDCG@10", quality?.new.toFixed(3) ?? "–",
      quality ? `popular items: ${quality.popular.toFixed(3)}` : "not measured yet"),
    tile("List latency, p99", lists ? milliseconds(lists.p99_ms) : "–", `${counted(served, "list")} served`),
  ];
});

panel("timeline", ({ events }) => {
  const series = Object.entries(events?.counts ?? {});
  if (!series.length) return empty(events ? "No timed events to show." : "The store cannot be read.");
  const daily = events.hours_per_step === 24;
  const label = (step) => moment(events.steps[step]).slice(0, daily ? 10 : 16);
  const most = Math.max(
    ...events.steps.map((_, step) => series.reduce((sum, [, counts]) => sum + counts[step], 0)));
  const unit = 2 * 10 ** Math.max(Math.floor(Math.log10(most)) - 1, 0);
  const top = Math.ceil(most / unit) * unit;
  const bars = events.steps.map((_, step) => {
    const lines = series.map(([type, counts]) => `${type}: ${whole(counts[step])}`);
    const parts = series.map(([, counts], place) =>
      make("div", { className: `series-${place}`, style: `height: ${100 * counts[step] / top}%` }));
    return make("div", { title: [label(step), ...lines].join("\n") }, parts);
  });
  const spans = (texts) => texts.map((text) => make("span", {}, text));
  const last = bars.length - 1;
  const legend = series.map(([type], place) =>
    make("span", {}, make("i", { className: `series-${place}` }), type));
  const name = `Events ${daily ? "a day" : "an hour"}`;
  return [make("p", { className: "row legend" }, `${name}:`, legend), make("div", { className: "chart" },
    make("div", { className: "scale" }, spans([top, top / 2, 0].map(whole))),
    make("div", { className: "bars", role: "img", ariaLabel: `${name}, at most ${whole(most)}` }, bars),
    make("div", { className: "ticks" }, spans([0, last >> 1, last].map(label))))];
});

panel("placements", async () => {
  const { placements } = await api("GET", "placements");
  const plain = placements.filter((each) => each.built_in && !each.rules.length && each.name !== "all");
  const rules = (row) => [...row.rules.map((rule) => make("div", {}, code(rule))), ...row.faults.map((fault) => warning(fault))];
  return [
    tableOf([
      ["Placement", (row) => [make("b", {}, row.name), row.base && `, from ${row.base}`]],
      ["Rules", (row) => (row.rules.length ? rules(row) : "None")],
    ], placements.filter((each) => each.rules.length || !each.built_in), "No rules are set."),
    plain.length ? make("p", { className: "row note" }, "Without rules of their own:", plain.map(({ name }) => badge(name))) : null,
  ];
});

panel("model", ({ model, store }) => (model
  ? factsOf([
    ["Spec", code(model.spec)],
    ["Released", moment(model.released)],
    ["Trained on", counted(model.interactions, "interaction")],
    ["Knows", `${counted(model.users, "user")} and ${counted(model.items, "item")}`],
    ["Store", store],
    ...model.notes.map((note, place) => [place ? "" : "Notes", note]),
  ])
  : empty("None yet.")));

panel("quality", ({ model }) => {
  const quality = model?.quality;
  if (!quality) return empty("It is measured at a retrain, on the latest events of 10 users or more.");
  const rows = [
    ["This model", quality.new], ["The one before", quality.current], ["Popular items", quality.popular],
  ].filter(([, value]) => value != null);
  const max = Math.max(...rows.map(([, value]) => value)) || 1;
  return [
    tableOf([
      ["Lists from", ([name]) => name, "tight"],
      ["Compared", ([name, value]) => make("progress", { max, value, ariaLabel: name })],
      ["nDCG@10", ([, value]) => value.toFixed(4), "number"],
    ], rows),
    make("p", { className: "note" },
      `On the latest events of ${counted(quality.users, "user")}, held out from training.`),
  ];
});

panel("retrain", ({ running, retrain_requested: isWaiting }) => {
  const task = { adopt: "Reading the new model file…", variants: "Training variants…" }[running] ?? "Retraining…";
  if (!running && !isWaiting) return actionButton("Retrain now", () => api("POST", "retrain"));
  return make("span", { className: "row", role: "status" }, make("progress", { ariaLabel: task }), task);
});

panel("retraining", ({ retraining }) => tableOf([
  ["Outcome", (row) => [badge(row.outcome, OUTCOMES[row.outcome]), make("br"), moment(row.time)], "tight"],
  ["Why", (row) => row.reason],
  ["Took", (row) => `${row.seconds.toFixed(1)} s`, "number"],
], retraining.slice(0, 8), "None yet."));

panel("releases", ({ releases, live_version: live, pinned }) => {
  const change = ({ version }) => {
    if (version === live) {
      return actionButton(pinned ? "Unpin" : "Pin", () => api(pinned ? "DELETE" : "PUT", "pin"));
    }
    const label = version < live ? "Roll back" : "Make live";
    return actionButton(label, () => api("POST", `rollback?version=${version}`));
  };
  const state = () => badge(pinned ? "live, pinned" : "live", "good");
  return tableOf([
    ["Version", (row) => [`${row.version} `, row.version === live ? state() : null], "tight"],
    ["Model", (row) => [code(row.spec), make("br"),
      `${row.is_given ? "From the model file" : "Retrained"}, ${moment(row.time)}`]],
    ["Change", change, "tight"],
  ], releases, "None yet.");
});

panel("latency", ({ latency }) => tableOf([
  ["Route", (row) => code(row.route)],
  ["Requests", (row) => whole(row.requests), "number"],
  ["5xx", (row) => whole(row.errors), "number"],
  ["Median", (row) => milliseconds(row.median_ms), "number"],
  ["p99", (row) => milliseconds(row.p99_ms), "number"],
], latency, "No requests yet."));

addEventListener("DOMContentLoaded", async function poll() {
  if (!document.hidden && byId("sign-in").hidden) await refresh();
  setTimeout(poll, REFRESH_MS);
});
