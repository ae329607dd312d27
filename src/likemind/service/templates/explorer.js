const PAGE = 25;
const SMALLEST_SHARE = 0.1; // of the main reason, for another to be shown
const signed = (number) => `${number < 0 ? "−" : "+"}${Math.abs(number).toPrecision(2)}`;
const pathOf = (user) => `users/${encodeURIComponent(user)}`;
const hashFor = (user) => `#${new URLSearchParams({ user })}`;

// A heading, and under it what `build` gives once it has arrived.
function section(heading, id, build) {
  const body = make("div", { id });
  load(body, build);
  return [make("h2", {}, heading), body];
}

// `next(count)` gives the page after the first `count` rows. A button adds it to the table.
async function eventTable(total, next) {
  const rows = [], table = make("div"), count = make("span", { className: "note", tabIndex: -1 });
  const more = make("button", { className: "chip", onclick: () => act(more, extend) }, "Show earlier events");
  async function extend() {
    const { page, isLast } = await next(rows.length);
    rows.push(...page);
    table.replaceChildren(tableOf([
      ["When", (row) => moment(row.time), "tight"],
      ["Event", (row) => [row.type, row.value ?? row.rating].filter((part) => part != null).join(" ")],
      ["Item", (row) => row.title],
    ], rows, "The store has no events of this user."));
    count.textContent = rows.length ? `${whole(rows.length)} of ${counted(Math.max(total, rows.length), "event")}` : "";
    if (isLast) count.focus({ preventScroll: true });
    more.hidden = isLast;
  }
  await extend();
  return [table, make("div", { className: "row more" }, more, count)];
}

function storedEvents({ user, events: total }) {
  let cursor = "";
  return eventTable(total, async () => {
    const { events, next } = await api("GET", `${pathOf(user)}/events?order=newest&n=${PAGE}&cursor=${cursor}`);
    const among = new URLSearchParams(events.map(({ item }) => ["among", item]));
    const { items } = await api("GET", `items?n=${PAGE}&${among}`);
    const titles = new Map(items.map(({ item, title }) => [String(item), title]));
    cursor = next;
    return { page: events.map((each) => ({ ...each, title: titles.get(each.item) ?? each.item })), isLast: !next };
  });
}

const trainedEvents = ({ user, interactions }) => eventTable(interactions, async (count) => {
  const { history } = await api("GET", `${pathOf(user)}/profile?interests=false&n=${PAGE}&offset=${count}`);
  return { page: history, isLast: count + PAGE >= interactions };
});

async function recommendations({ user }) {
  const { items } = await api("GET", `${pathOf(user)}/recommendations?explain=true&details=true&preview=true`);
  const reasons = ({ why }) => {
    const pros = why.filter((part) => part.contribution > 0);
    const least = SMALLEST_SHARE * (pros[0]?.contribution ?? 0);
    const parts = [
      ...pros.filter((part) => part.contribution > least).slice(0, 2),
      ...why.filter((part) => part.contribution < -least).slice(0, 1),
    ];
    return make("ul", { className: "reasons" }, parts.map(({ contribution, reason }) =>
      make("li", {}, `${contribution > 0 ? "For" : "Against"}: ${reason} (${signed(contribution)})`)));
  };
  return tableOf([
    ["Item", (row) => [make("b", {}, row.title), reasons(row)]],
    ["Source", (row) => make("span", { className: "badge" }, row.source)],
    ["Score", (row) => row.score.toFixed(3), "number"],
  ], items, "There is nothing to recommend yet.");
}

const interests = async ({ user }) => tableOf([
  ["Category", (row) => row.category],
  ["Probability", (row) => row.probability.toFixed(2), "number"],
  ["Rule", (row) => code(row.rule)],
], (await api("GET", `${pathOf(user)}/profile?n=0`)).interests, "No rule finds an interest. Rules need items with categories.");

async function rules() {
  const { categories } = await api("GET", "rules");
  return categories.length ? categories.map(({ category, rules: lines }) => make("details", {},
    make("summary", {}, `All rules for ${category}`), make("pre", {}, lines.join("\n")))) : empty("None.");
}

async function describe(asked) {
  const lookUp = (user) => api("GET", `${pathOf(user)}/profile?n=0&interests=false`);
  let profile = await lookUp(asked);
  const other = profile.merged_into ?? (profile.known ? null : asked.trim());
  if (other && other !== asked) profile = await lookUp(other);
  if (!profile.known) {
    return make("p", { className: "warning", role: "status" },
      `No user has the id “${profile.user}”. Ids are case-sensitive. A new user gets the best-sellers.`);
  }
  const facts = Object.entries(profile.attributes).map(([name, value]) => [name, [value].flat().join(", ")]);
  if (profile.visitors.length) facts.push(["before logging in", profile.visitors.join(", ")]);
  return [
    make("div", { className: "columns" },
      make("section", {},
        section(`User “${profile.user}”`, "attributes", () => (facts.length ? factsOf(facts) : empty("No attributes."))),
        section("Events, the latest to arrive first", "history", () => storedEvents(profile)),
        profile.interactions > profile.events
          ? section("Their history in the model", "trained", () => trainedEvents(profile)) : null),
      make("section", {}, section("Recommendations, and why", "recommendations", () => recommendations(profile)))),
    ...section("Interests", "interests", () => interests(profile)),
    ...section("The rules behind interests", "rules", rules),
  ];
}

function showUser() {
  const user = new URLSearchParams(location.hash.slice(1)).get("user") ?? "";
  byId("user").value = user;
  load(byId("found"), () => (user ? describe(user) : null));
}

byId("search").onsubmit = (event) => {
  event.preventDefault();
  history.pushState(null, "", hashFor(byId("user").value));
  showUser();
};
onhashchange = showUser;
showUser();

load(byId("suggestions"), async () => {
  const { users } = await api("GET", "users?n=5");
  if (!users.length) return ["The store has no events yet. The ", make("a", { href: "./" }, "dashboard"), " says how to add some."];
  if (!location.hash && !byId("user").value) location.replace(hashFor(users[0]));
  return ["Seen lately:", ...users.map((user) => make("a", { href: hashFor(user) }, user))];
});
