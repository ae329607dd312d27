const REFRESH_MS = 3000;
const OUTCOMES = { released: "good", refused: "bad", failed: "bad" };
const milliseconds = (value) => `${value.toFixed(value < 10 ? 2 : 0)} ms`;

function tile(label, value, note) {
  return make("div", { className: "card" },
    make("p", { className: "note" }, label),
    make("p", { className: "big", title: value }, value),
    make("p", { className: "note" }, note));
}

function showTiles({ model, events, events_since_release: newer, latency, lists_served: served }) {
  const lists = latency.find((row) => row.route.endsWith("/recommendations"));
  const quality = model?.quality;
  byId("tiles").replaceChildren(
    events
      ? tile("Events", whole(events.total), model ? `${whole(newer)} since the release` : "")
      : tile("Events", "Store down", "Lists are still served"),
    tile("Model", model?.spec.split(":")[0] ?? "None yet", model ? moment(model.released) : ""),
    tile("nDCG@10", quality?.new.toFixed(3) ?? "–",
      quality ? `popular items: ${quality.popular.toFixed(3)}` : "not measured yet"),
    tile("List latency, p99", lists ? milliseconds(lists.p99_ms) : "–",
      `${whole(served)} ${served === 1 ? "list" : "lists"} served`));
}

function showTimeline(events) {
  const series = Object.entries(events?.counts ?? {});
  byId("legend").replaceChildren(
    ...series.flatMap(([type], place) => [make("i", { className: `series-${place}` }), type]));
  if (!series.length) {
    byId("timeline").replaceChildren(make("p", { className: "empty" }, "No timed events to show."));
    return;
  }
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
  byId("timeline-title").textContent = daily ? "Events a day" : "Events an hour";
  byId("timeline").replaceChildren(make("div", { className: "chart" },
    make("div", { className: "scale" }, spans([top, top / 2, 0].map(whole))),
    make("div", { className: "bars" }, bars),
    make("div", { className: "ticks" }, spans([0, last >> 1, last].map(label)))));
}

function showModel({ model, store }) {
  byId("model").replaceChildren(model
    ? factsOf([
      ["Spec", make("code", {}, model.spec)],
      ["Released", moment(model.released)],
      ["Trained on", `${whole(model.interactions)} interactions`],
      ["Knows", `${whole(model.users)} users and ${whole(model.items)} items`],
      ["Store", store],
      ...model.notes.map((note, place) => [place ? "" : "Notes", note]),
    ])
    : make("p", { className: "empty" }, "The first model is trained once events arrive."));
  const quality = model?.quality;
  const rows = [
    ["This model", quality?.new], ["The one before", quality?.current],
    ["Popular items", quality?.popular],
  ].filter(([, value]) => value != null);
  const max = Math.max(...rows.map(([, value]) => value));
  byId("quality").replaceChildren(
    tableOf([
      ["Lists from", ([name]) => name, "tight"],
      ["", ([, value]) => make("progress", { max, value })],
      ["nDCG@10", ([, value]) => value.toFixed(4), "number"],
    ], rows, "It is measured at a retrain, on the latest events of 10 users or more."),
    make("p", { className: "note" },
      quality && `On the latest events of ${whole(quality.users)} users, held out from training.`));
}

function showWarnings({ events, store_is_up: isUp }) {
  const unknown = Object.entries(events?.unknown_types ?? {})
    .map(([type, count]) => `“${type}” (${whole(count)})`);
  byId("warnings").replaceChildren(...[
    !isUp && "The store cannot be written, so events are refused. Lists are still served.",
    unknown.length && `Unknown event types: ${unknown.join(", ")}. Check their spelling.`,
  ].filter(Boolean).map((text) => make("p", { className: "warning" }, text)));
}

function showReleases({ releases, model, pinned }) {
  const state = pinned ? "live, pinned" : "live";
  byId("releases").replaceChildren(tableOf([
    ["Version", (row) => [`${row.version} `,
      row.version === model?.version ? make("span", { className: "badge good" }, state) : null], "tight"],
    ["Released", (row) => moment(row.time), "tight"],
    ["From", (row) => (row.is_given ? "the model file" : "a retrain")],
    ["Spec", (row) => make("code", {}, row.spec)],
  ], releases, "None yet."));
}

async function refresh() {
  const status = await api("GET", "status");
  showTiles(status);
  showTimeline(status.events);
  showModel(status);
  showWarnings(status);
  showReleases(status);
  const busy = status.running === "retrain";
  Object.assign(byId("retrain"), { disabled: busy, textContent: busy ? "Retraining…" : "Retrain now" });
  byId("retraining").replaceChildren(tableOf([
    ["When", (row) => moment(row.time), "tight"],
    ["Outcome", (row) => make("span", { className: `badge ${OUTCOMES[row.outcome] ?? ""}` }, row.outcome)],
    ["Why", (row) => row.reason],
    ["Took", (row) => `${row.seconds.toFixed(1)} s`, "number"],
  ], status.retraining.slice(0, 8), "None yet."));
  byId("latency").replaceChildren(tableOf([
    ["Route", (row) => make("code", {}, row.route)],
    ["Requests", (row) => whole(row.requests), "number"],
    ["5xx", (row) => whole(row.errors), "number"],
    ["Median", (row) => milliseconds(row.median_ms), "number"],
    ["p99", (row) => milliseconds(row.p99_ms), "number"],
  ], status.latency, "No requests yet."));
  byId("all").hidden = false;
}

byId("retrain").onclick = reported(async () => {
  await api("POST", "retrain");
  byId("retrain").disabled = true;
});

(async function poll() {
  if (!document.hidden && byId("sign-in").hidden) await reported(refresh)();
  setTimeout(poll, REFRESH_MS);
})();
