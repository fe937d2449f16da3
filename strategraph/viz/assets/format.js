// Numbers and short texts, the same in every locale. A missing number is a dash.

function numberFormat(options) {
  const format = new Intl.NumberFormat("en-US", options);
  return (value) => (Number.isFinite(value) ? format.format(value) : "–");
}

const formatNumber = numberFormat({ maximumFractionDigits: 0 });
const formatCompact = numberFormat({ notation: "compact", maximumSignificantDigits: 3 });
const formatPercent = numberFormat({
  style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1, roundingMode: "halfEven", // As Python rounds.
});
const formatRatio = (value) => (Number.isFinite(value) ? `${value.toFixed(2)}×` : "–");
const formatDollars = (value) => (Number.isFinite(value) ? `$${value.toFixed(value < 1 ? 4 : 2)}` : "–");
const plural = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/** The start of a text, never ending in half of a surrogate pair. */
const cut = (text, length) => text.slice(0, text.codePointAt(length - 1) > 0xffff ? length - 1 : length);
const shorten = (text, length) => (text.length > length ? `${cut(text, length - 1)}…` : text);
