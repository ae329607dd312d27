const RECOMMENDED = 6;
const PRODUCTS_SHOWN = 18;
const GOLDEN_ANGLE = 137.5;
sessionStorage.visitor ??= `visitor-${Math.random().toString(36).slice(2, 8)}`;
const visitor = sessionStorage.visitor;
let products = [], categories = [], recommended = [];

function card({ item, title, attributes: { category, price }, why }) {
  const hue = 210 + categories.indexOf(category) * GOLDEN_ANGLE;
  const view = reported(async () => {
    await api("POST", "events", [{ user: visitor, item, type: "view" }]);
    await recommend();
    byId("recommended").scrollIntoView({ behavior: "smooth", block: "nearest" });
  });
  return make("button", { className: "product", style: `--hue: ${hue}`, value: item, onclick: view },
    make("span", { className: "picture" }, category),
    make("span", { className: "name" }, title),
    make("span", { className: "price" }, price == null ? null : `€${Number(price).toFixed(2)}`),
    why && make("span", { className: "why" }, why[0].reason));
}

async function recommend() {
  const [{ items }, { events }] = await Promise.all([
    api("GET", `users/${visitor}/recommendations?n=${RECOMMENDED}&details=true&explain=true`),
    api("GET", `users/${visitor}/events?order=newest&n=5`),
  ]);
  const cards = items.map(card);
  for (const each of cards) {
    each.classList.toggle("arrived", recommended.length > 0 && !recommended.includes(each.value));
  }
  recommended = cards.map((each) => each.value);
  byId("recommended").replaceChildren(...cards);
  byId("for-you-title").textContent = events.length ? "Recommended for you" : "Popular now";
  const titleOf = (item) => products.find((each) => String(each.item) === item)?.title ?? item;
  byId("viewed").textContent = events.length
    ? `Your latest events: ${events.map(({ type, item }) => `${titleOf(item)} (${type})`).join(" · ")}`
    : "You are new here. Click on any product, and watch this shelf change.";
}

function browse(chosen) {
  byId("categories").replaceChildren(...categories.map((name) => make("button",
    { className: "chip", ariaPressed: String(name === chosen), onclick: () => browse(name) }, name)));
  const inside = products.filter((each) => each.attributes.category === chosen);
  const stride = Math.ceil(inside.length / PRODUCTS_SHOWN);
  byId("products").replaceChildren(...inside.filter((_, place) => place % stride === 0).map(card));
}

byId("explore").href = `explorer#user=${visitor}`;
byId("forget").onclick = reported(async () => {
  await api("DELETE", `users/${visitor}`);
  await recommend();
});

reported(async () => {
  products = (await api("GET", "items?n=1000")).items.filter((each) => each.in_stock);
  categories = [...new Set(products.map((each) => each.attributes.category))].sort();
  browse(categories[0]);
  await recommend();
})();
