// Where edits are kept. Both keepers have `changed()`, `finish()` and `isSafe`, and `tell` the reviewer what happens.

/** For the page as a file. It cannot know whether a download arrived, so the browser keeps the edits as well. */
class Downloads {
  constructor(review, tell) {
    Object.assign(this, { review, tell, key: `petjoint ${review.report.key}`, offered: review.edits });
  }

  restore() {
    const edits = this.#stored((storage) => JSON.parse(storage.getItem(this.key)));
    if (!edits) return;
    this.review.change(edits);
    this.offered = edits;
    this.tell("This browser had kept your edits, and they are back. Undo drops them.");
  }

  changed() {
    const { review, key } = this;
    this.isKept = this.#stored((storage) => (review.changed ? storage.setItem(key, JSON.stringify(review.edits)) : storage.removeItem(key), true));
  }

  get isSafe() {
    return !this.review.changed || (this.isKept && this.offered === this.review.edits);
  }

  finish() {
    const name = download(this.review);
    this.offered = this.review.edits;
    this.tell(["Check that the download arrived, then repeat your run with ", element("code", {}, `--edits ${name}`)]);
  }

  #stored(use) {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  }
}

/** A browser renames a second edits.json, and the first would then be replayed in its place. */
function download(review, confirmed = true) {
  const time = new Date().toLocaleString("sv").replace(/[-:]/g, "").replace(" ", "-");
  const name = `edits-${$("h1").textContent.replace(/[^\w.-]+/g, "_")}-${time}.json`.replace("--", "-");
  element("a", { href: URL.createObjectURL(new Blob([review.toText(confirmed)], { type: "application/json" })), download: name }).click();
  return name;
}

const SETTLE_MS = 2500;
const RETRY_MS = 3000;

/** For `petjoint review`. One request is under way at a time, and an answer is shown only if it is still current. */
class Server {
  #work = Promise.resolve();

  constructor(review, tell, adopt) {
    Object.assign(this, { review, tell, adopt, saved: review.edits });
  }

  restore() {
    const { notice } = this.review.report.served;
    if (notice) this.tell(notice, "caution");
    this.#later(() => this.#settle(), SETTLE_MS);
  }

  changed() {
    this.tell("Saving…");
    this.#queue(() => this.#save(false));
  }

  get isSafe() {
    return this.saved === this.review.edits;
  }

  /** Only outlines that the reviewer has seen can be confirmed, and only this tab's edits. */
  finish() {
    const { review } = this;
    if (review.changesOutlines) return this.tell("Wait for the new outlines, then confirm…", "caution");
    const meant = `${review.edits.map(keyOf)}`;
    this.tell("Confirming…");
    this.#queue(async () => {
      if (`${review.edits.map(keyOf)}` !== meant) return;
      await this.#save(true);
      if (!this.review.report.reviewed || !this.isSafe) return;
      const next = await this.#settle();
      if (next && this.isSafe) location.assign(next);
    });
  }

  async #save(confirmed) {
    const { review } = this;
    if (this.isSafe && !confirmed) return;
    const sent = review.edits;
    const answer = await this.#post("edits", { before: review.toText(false, this.saved), after: review.toText(confirmed), fit: review.report.served.fit });
    this.saved = sent;
    this.refusal = answer.refusal || this.refusal;
    const packed = await Volumes.inflate(answer.packed);
    if (review.edits !== sent) return;
    this.adopt(answer, packed, () => (this.saved = review.edits));
    const notice = answer.report.served.notice;
    this.tell(this.refusal || `${confirmed ? "Confirmed" : "Saved"}. ${notice}`, (this.refusal || notice) && "caution");
    this.refusal = "";
    this.#later(() => this.#settle(), SETTLE_MS);
  }

  /** The result's files and the still pictures follow in a pause. It does not hold up the next edit. */
  async #settle() {
    try {
      const answer = await this.#post("files", {});
      if (answer.key === this.review.report.key) showStills(answer.stills, this.review);
      return answer.next;
    } catch (error) {
      if (this.isSafe) this.tell(`Your edits are saved, but the result's files are behind. ${error.message}`, "caution");
    }
  }

  #queue(job) {
    clearTimeout(this.timer);
    this.#work = this.#work.then(job).catch((error) => {
      const rescue = element("button", { onclick: () => download(this.review, false) }, "Download the edits");
      this.tell([`Not saved. ${error.message} `, rescue], "caution");
      this.#later(() => this.#queue(() => this.#save(false)), RETRY_MS);
    });
  }

  #later(job, delayMs) {
    clearTimeout(this.timer);
    this.timer = setTimeout(job, delayMs);
  }

  async #post(address, content) {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) };
    const response = await fetch(address, request).catch(() => {
      throw new Error("petjoint review is not running.");
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }
}
