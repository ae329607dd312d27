const MEASURES = ["Lists", "Clicks", "Carts", "Purchases", "Revenue"];
const MEASURE_COLUMNS = MEASURES.map((name) => [name, (row) => whole(row[name.toLowerCase()]), "number"]);

function experimentCard({ name, placement, kind, goal, state, promoted, winner, verdict, variants }) {
  const path = `experiments/${name}`, isSplit = kind === "ab";
  const percent = (value) => `${isSplit && value > 0 ? "+" : ""}${(100 * value).toFixed(1)}%`;
  const effect = ({ lift, preferred_by: share, low, high }) => (lift ?? share) == null ? "–"
    : `${percent(lift ?? share)} (${percent(low)} ${high == null ? "or more" : `to ${percent(high)}`})`;
  const what = ({ spec, file, holdout, placement: other, rules }) =>
    [spec ?? file ?? (holdout ? "best-sellers" : "live"), other, ...rules].filter(Boolean).join("; ");
  const promotable = state === "running" || state === "stopped" ? variants : [];
  return make("section", { className: "card", style: "margin: 12px 0" },
    make("h3", {}, `${name} `, badge(promoted ? `${promoted} promoted` : state, state === "failed" ? "bad" : "")),
    make("p", { className: "note" }, `${isSplit ? "A/B test" : "Interleaving"} on ${placement}. Goal: ${goal}.`),
    make("p", { className: winner ? "good" : "" }, verdict),
    tableOf([
      ["Variant", (row) => [`${row.name}: `, code(what(row.definition))]],
      ["Users", (row) => whole(row.users), "number"], ...MEASURE_COLUMNS,
      [`${isSplit ? "Lift" : "Preferred by"} (95% interval)`, effect, "number"],
    ], variants),
    make("p", { className: "row" },
      promotable.map((each) =>
        actionButton(`Promote ${each.name}`, () => api("POST", `${path}/promote?variant=${each.name}`))),
      state === "stopped" || state === "failed" ? null
        : actionButton(promoted ? "Take the promotion back" : "Stop", () => api("POST", `${path}/stop`))));
}

panel("experiments", async () => {
  const found = await api("GET", "experiments");
  return found.length ? found.map(experimentCard) : empty("None yet.");
});

panel("attribution", async () => {
  const { sources, steps, hours_per_step: hours } = await api("GET", "attribution");
  if (!sources.length) return empty("No list has been served in the last 30 days.");
  const placement = ["Placement", (row) => row.placement, "tight"];
  const latest = sources.filter((row, place) => sources[place - 4]?.placement !== row.placement);
  return [
    tableOf([placement, ["Release", (row) => row.release, "tight"],
      ["Experiment", (row) => [row.experiment, row.variant].filter(Boolean).join(": "), "tight"],
      ...MEASURE_COLUMNS], latest),
    make("p", { className: "note" }, "Each placement's latest releases. These count only events that a list led to, less returns; an A/B test counts all of its users' events."),
    make("h3", {}, hours === 1 ? "By the hour" : "By the day"),
    tableOf([["From", (row) => moment(row.time), "tight"], placement, ...MEASURE_COLUMNS],
      steps.slice(-24).reverse()),
  ];
});

byId("new-experiment").onsubmit = (event) => {
  event.preventDefault();
  const { title, a, b, ...settings } = Object.fromEntries(new FormData(event.target));
  act(event.submitter, () =>
    api("PUT", `experiments/${encodeURIComponent(title)}`, { ...settings, variants: { a, b } }).then(refresh));
};
