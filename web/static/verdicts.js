// The matrix's data, as grid.py packs it, and which of it a set of filters selects.

import { createSearch } from "./search.js";

const FIRST_CODE = 65;

/** Gives each operator `cells[dtype]`: a list of [check, place in a target's string]. */
export function unpack(data) {
  let place = 0;
  for (const op of data.operators) {
    op.cells = op.checks.map((bits) =>
      data.checks.flatMap((check, i) => (bits & (1 << i) ? [[check, place++]] : [])),
    );
  }
  for (const target of data.targets) {
    target.at = (place) => data.verdicts[target.cells.charCodeAt(place) - FIRST_CODE];
  }
  return data;
}

const allows = (chosen, value) => !chosen.length || chosen.includes(value);

/** As `Answer.look` in pages/operator.py: a pass is plain only if the other checks complete it. */
function getCombinedLook({ look }, verdicts) {
  if (look !== "pass" && look !== "in-part") return look;
  if (verdicts.some(({ status }) => status === "pending")) return "partial";
  return verdicts.some(({ check, status }) => check === "values" && status === "unsupported") ? "in-part" : look;
}

export class Selection {
  constructor(data, filters) {
    this.data = data;
    this.filters = filters;
    this.search = createSearch(filters.q[0] ?? "", data);
    this.targets = data.targets.filter((target) => allows(filters.target, String(target.id)));
    this.rivals = this.targets.filter((target) => !target.control);
    this.narrows = filters.status.length > 0 || filters.disagree.length > 0;
    this.wanted = new Set(data.verdicts.filter((v) => v.tags.some((tag) => allows(filters.status, tag))));
    const dtypes = data.dtypes.flatMap((name, i) => (allows(filters.dtype, name) ? [i] : []));
    const inScope = data.operators.filter((op) => this.targets.length && this.#inScope(op));
    const shown = (op, dtype) => this.cells(op, dtype).some(([, place]) => this.#anyMatch(place));
    this.operators = new Set(inScope.filter((op) => dtypes.some((dtype) => shown(op, dtype))));
    this.dtypes = dtypes.filter((i) => [...this.operators].some((op) => this.cells(op, i).length));
    this.tallies = this.#count(inScope, dtypes);
  }

  cells(op, dtype) {
    return op.cells[dtype].filter(([check]) => allows(this.filters.check, check));
  }

  /** What one mark shows: the worst of its checks. Filters on the outcome only decide `faint`. */
  mark(op, dtype, target) {
    const cells = this.cells(op, dtype);
    if (!cells.length) return null;
    const verdicts = cells.map(([check, index]) => ({ check, ...target.at(index) }));
    const worst = verdicts.reduce((worst, verdict) => (verdict.rank < worst.rank ? verdict : worst));
    return {
      check: worst.check,
      look: getCombinedLook(worst, verdicts),
      faint: this.narrows && !cells.some(([, index]) => this.#matches(target, index)),
      outdated: verdicts.some(({ tags }) => tags.includes("outdated")),
    };
  }

  #inScope(op) {
    const { family, suite } = this.filters;
    const inSuite = !suite.length || op.suites.some((name) => suite.includes(name));
    return inSuite && allows(family, op.family) && this.search.matches(op);
  }

  #disputed(place) {
    const any = (tag) => this.rivals.some((target) => target.at(place).tags.includes(tag));
    return any("failing") && any("pass");
  }

  #matches(target, place) {
    return this.wanted.has(target.at(place)) && (!this.filters.disagree.length || this.#disputed(place));
  }

  #anyMatch(place) {
    if (!this.narrows) return true;
    const wanted = this.targets.some((target) => this.wanted.has(target.at(place)));
    return wanted && (!this.filters.disagree.length || this.#disputed(place));
  }

  /** Verdicts by family and target. Filters on the outcome are left out: they would skew it. */
  #count(operators, dtypes) {
    const tallies = new Map();
    const blank = () => this.targets.map(() => new Map());
    for (const op of operators) {
      if (!tallies.has(op.family)) tallies.set(op.family, blank());
      const places = dtypes.flatMap((dtype) => this.cells(op, dtype).map(([, place]) => place));
      tallies.get(op.family).forEach((tally, i) => {
        for (const place of places) {
          const verdict = this.targets[i].at(place);
          if (verdict.tags.length) tally.set(verdict, (tally.get(verdict) ?? 0) + 1);
        }
      });
    }
    return tallies;
  }
}
