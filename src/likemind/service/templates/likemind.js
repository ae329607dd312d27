// likemind in a shop's pages: the element <likemind-list>, and the object `likemind`.
(() => {
  "use strict";
  const { src, dataset: settings } = document.currentScript;
  const BATCH = 100; // the most events that one request takes
  const RETRY_MS = [1000, 5000, 25000];
  const TIMEOUT_MS = 10000;
  const FILLED_ATTRIBUTES = /^(href|src|alt|title|value|aria-label|data-.*)$/;
  const PLACEHOLDER = /\{([^{}:]+)(?::(\d))?\}/g;

  // One user's token and unsent events. A login starts another, so no event changes hands.
  let session = { token: settings.token, queue: [] };

  function renew(own) {
    own.renewal ??= fetch(settings.tokenUrl, { cache: "no-store" })
      .then((response) => response.json())
      .then(({ token }) => { own.token = token; })
      .finally(() => { own.renewal = null; });
    return own.renewal;
  }

  async function call(own, path, body) {
    const send = () => fetch(new URL(path, src), {
      method: "POST",
      headers: { "Content-Type": "application/json", Authorization: `Bearer ${own.token}` },
      body: JSON.stringify(body),
      keepalive: Array.isArray(body), // so that a click on a link is still reported
      credentials: "omit",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    if (!own.token && settings.tokenUrl) await renew(own);
    let response = await send();
    if (response.status === 401 && settings.tokenUrl && own === session) {
      await renew(own);
      response = await send();
    }
    if (response.ok) return response.json();
    const error = new Error(`likemind answered ${response.status}: ${await response.text()}`);
    throw Object.assign(error, { status: response.status });
  }

  async function deliver(own, events, tries = 0) {
    try {
      await call(own, "me/events", events);
      return true;
    } catch (error) {
      if (error.status < 500 || tries === RETRY_MS.length) console.error(error);
      else setTimeout(deliver, RETRY_MS[tries], own, events, tries + 1);
      return false;
    }
  }

  async function flush() {
    const sent = [];
    while (session.queue.length) sent.push(deliver(session, session.queue.splice(0, BATCH)));
    return (await Promise.all(sent)).every(Boolean);
  }

  function enqueue(type, item, fields) {
    const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    session.queue.push({ id, type, item, ...fields });
  }

  function track(type, item, fields) {
    enqueue(type, item, fields);
    return flush();
  }

  const list = (request) => call(session, "me/recommendations", { details: true, ...request });

  const shown = new WeakMap(); // for each card, its item and its list's id
  const onScreen = new IntersectionObserver((entries) => {
    for (const { target, intersectionRatio } of entries) {
      if (intersectionRatio < 0.5) continue;
      onScreen.unobserve(target);
      enqueue("impression", ...shown.get(target));
    }
    setTimeout(flush, 1000);
  }, { threshold: 0.5 });

  // Values become text and never markup, and an address is never a script.
  function fill(card, values) {
    const filled = (text, encode = String) => text.replace(PLACEHOLDER, (_, name, digits) => {
      const value = Object.hasOwn(values, name) ? values[name] ?? "" : "";
      return encode(digits && typeof value === "number" ? value.toFixed(digits) : value);
    });
    const address = (text) => {
      const isWhole = text.match(PLACEHOLDER)?.[0] === text;
      const link = Object.assign(document.createElement("a"), {
        href: filled(text, isWhole ? String : encodeURIComponent),
      });
      return /^https?:$/.test(link.protocol) ? link.getAttribute("href") : "";
    };
    const walker = document.createTreeWalker(card, NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT);
    for (let node = card; node; node = walker.nextNode()) {
      if (node.data && !node.parentNode.matches("script, style")) node.data = filled(node.data);
      for (const each of node.attributes ?? []) {
        if (!FILLED_ATTRIBUTES.test(each.name) || !each.value.includes("{")) continue;
        each.value = /^(href|src)$/.test(each.name) ? address(each.value) : filled(each.value);
      }
    }
    return card;
  }

  // Lists wait for the page's view, so as to reflect it, but not for a store that is slow.
  const viewed = settings.view
    && Promise.race([track("view", settings.view), new Promise((go) => setTimeout(go, 1000))]);

  class List extends HTMLElement {
    static observedAttributes = ["placement", "item", "n", "history", "among", "where"];
    #cards = [];
    #turn = 0;

    connectedCallback() { this.refresh(); }
    attributeChangedCallback() { if (this.isConnected) this.refresh(); }

    async refresh() {
      const turn = ++this.#turn; // only the latest request may show its answer
      this.#show("loading");
      await viewed;
      if (turn !== this.#turn) return;
      try {
        const request = {};
        for (const name of List.observedAttributes.filter((each) => this.hasAttribute(each))) {
          const text = this.getAttribute(name);
          request[name] = name === "placement" || name === "item" ? text : JSON.parse(text);
        }
        const answer = await list(request);
        if (turn === this.#turn) this.#show(answer.items.length ? "ready" : "empty", answer);
      } catch (error) {
        console.error(error);
        if (turn === this.#turn) this.#show("failed");
      }
    }

    #show(state, answer) {
      for (const card of this.#cards) {
        onScreen.unobserve(card);
        card.remove();
      }
      const template = this.querySelector("template");
      this.#cards = (answer?.items ?? []).map(({ item, title, attributes }) => {
        const values = { ...attributes, item, title, list_id: answer.list_id };
        const card = fill(template.content.firstElementChild.cloneNode(true), values);
        shown.set(card, [item, { list_id: answer.list_id }]);
        card.addEventListener("click", () => track("click", ...shown.get(card)));
        card.addEventListener("auxclick", (event) => event.button === 1 && track("click", ...shown.get(card)));
        template.before(card);
        onScreen.observe(card);
        return card;
      });
      const notes = [...this.querySelectorAll("[data-when]")];
      for (const note of notes) note.hidden = note.dataset.when !== state;
      this.hidden = (state === "empty" || state === "failed") && notes.every((note) => note.hidden);
      this.dataset.state = state;
      this.ariaBusy = state === "loading";
    }
  }

  function setToken(token) {
    flush();
    session = { token, queue: [] };
    for (const each of document.querySelectorAll("likemind-list")) each.refresh?.();
  }

  const define = () => customElements.define("likemind-list", List);
  if (document.readyState === "loading") addEventListener("DOMContentLoaded", define);
  else define();
  document.addEventListener("visibilitychange", flush);
  window.likemind = { list, track, setToken };
})();
