const HISTORY_SHOWN = 15;
const REASONS_SHOWN = 2;
const signed = (number) => `${number < 0 ? "−" : "+"}${Math.abs(number).toPrecision(2)}`;

function showProfile({ attributes, history, interactions, interests }) {
  const pairs = Object.entries(attributes).map(([name, value]) => [name, [value].flat().join(", ")]);
  byId("attributes").replaceChildren(factsOf([...pairs, ["interactions", whole(interactions)]]));
  byId("history").replaceChildren(tableOf([
    ["When", (row) => moment(row.time), "tight"],
    ["Event", (row) => [row.type, row.rating].filter((part) => part != null).join(" "), "tight"],
    ["Item", (row) => row.title],
  ], history.slice(0, HISTORY_SHOWN), "The model knows nothing that this user did."));
  byId("interests").replaceChildren(tableOf([
    ["Category", (row) => row.category, "tight"],
    ["Probability", (row) => row.probability.toFixed(2), "number"],
    ["Rule", (row) => make("code", {}, row.rule)],
  ], interests, "No rule finds an interest. Rules need items with categories."));
}

function showRecommendations({ items }) {
  const reasons = (row) => make("ul", { className: "reasons" }, row.why.slice(0, REASONS_SHOWN)
    .map((part) => make("li", {}, `${signed(part.contribution)} ${part.reason}`)));
  byId("recommendations").replaceChildren(tableOf([
    ["Item", (row) => [make("b", {}, row.title), reasons(row)]],
    ["Source", (row) => make("span", { className: "badge" }, row.source)],
    ["Score", (row) => row.score.toFixed(3), "number"],
  ], items, "There is nothing to recommend yet."));
}

async function showUser() {
  const user = new URLSearchParams(location.hash.slice(1)).get("user");
  if (!user) return;
  byId("user").value = user;
  const path = `users/${encodeURIComponent(user)}`;
  const [profile, list] = await Promise.all([
    api("GET", `${path}/profile`),
    api("GET", `${path}/recommendations?explain=true&details=true`),
  ]);
  showProfile(profile);
  showRecommendations(list);
  byId("all").hidden = false;
}

const hashFor = (user) => `#${new URLSearchParams({ user })}`;
byId("search").onsubmit = reported(async () => {
  history.pushState(null, "", hashFor(byId("user").value));
  await showUser();
});
onhashchange = reported(showUser);

reported(async () => {
  const { users } = await api("GET", "users?n=5");
  const links = users.map((user) => make("a", { href: hashFor(user) }, user));
  byId("suggestions").append(links.length ? "Seen lately:" : "", ...links);
  if (!location.hash && users.length) history.replaceState(null, "", hashFor(users[0]));
  await showUser();
  const { categories } = await api("GET", "rules");
  byId("rules").append(...categories.map(({ category, rules }) => make("details", {},
    make("summary", {}, `All rules for ${category}`), make("pre", {}, rules.join("\n")))));
})();
