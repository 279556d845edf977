// The heat map and the histogram of a wrong output.
const DECADES = ["≤1e-4", "1e-3", "0.01", "0.1", "1", "10", "100", "1e3", "1e4", "more"];
const DECADES_WITHIN_LIMIT = 5;
const FIGURE_WIDTH = 440;
const MAP = { left: 52, top: 18, across: 350, lowest: 40, highest: 220 };
const MOST_TILES = 96;
const LINE_HEIGHT = 13;
const LABEL_WIDTH = 44;

function addFigure(parent, height, caption) {
  const figure = add(parent, "figure");
  const viewBox = `0 0 ${FIGURE_WIDTH} ${height}`;
  const svg = addSvg(figure, "svg", "", { viewBox, class: "figure", role: "img", "aria-label": caption });
  add(figure, "figcaption", caption);
  return svg;
}

// Where tiles begin along an axis. They start afresh in each core's block.
function tileEdges(map, axis) {
  const size = map.size[axis];
  const tile = map.tile?.[axis];
  const block = map.block?.[axis] || size;
  if (!tile || size / Math.min(tile, block) > MOST_TILES) return [{ at: 0 }, { at: size }];
  const edges = [];
  for (let start = 0; start < size; start += block)
    for (let at = start; at < Math.min(size, start + block); at += tile) edges.push({ at, isCore: at === start && at > 0 });
  return [...edges, { at: size }];
}

// A finding's box has a range for each axis. The map has all axes but the last running down.
function flatBox(box, shape) {
  const flat = pick => box.slice(0, -1).reduce((sum, range, axis) => sum * shape[axis] + pick(range), 0);
  return [[flat(range => range[0]), flat(range => range[1] - 1) + 1], box.at(-1) || [0, 1]];
}

function drawGrid(svg, map, cell, down) {
  for (const axis of [0, 1]) {
    let labelled = -Infinity;
    for (const { at, isCore } of tileEdges(map, axis)) {
      const cells = at < map.size[axis] ? at / map.cell[axis] : Math.ceil(at / map.cell[axis]);
      const place = (axis ? MAP.left : MAP.top) + cells * cell[axis];
      const d = axis ? `M${place} ${MAP.top}v${down}` : `M${MAP.left} ${place}h${MAP.across}`;
      addSvg(svg, "path", "", { d, class: isCore ? "rule core" : "rule" });
      if (place - labelled < (axis ? LABEL_WIDTH : LINE_HEIGHT)) continue;
      labelled = place;
      const above = { x: place, y: MAP.top - 5, "text-anchor": "middle" };
      const beside = { x: MAP.left - 5, y: place + 4, "text-anchor": "end" };
      addSvg(svg, "text", at, axis ? above : beside);
    }
  }
}

// Outlines go around whole cells and numbers in the margin, so that neither hides what it marks.
function drawFindings(svg, map, cell, findings) {
  const boxes = findings.flatMap((finding, index) => {
    if (!finding.box) return [];
    const [rows, columns] = flatBox(finding.box, map.shape).map(([start, stop], axis) =>
      [Math.floor(start / map.cell[axis]) * cell[axis] - 1, Math.ceil(stop / map.cell[axis]) * cell[axis] + 1]);
    const outline = { x: MAP.left + columns[0], y: MAP.top + rows[0], width: columns[1] - columns[0], height: rows[1] - rows[0] };
    return [{ number: index + 1, outline, middle: outline.y + outline.height / 2 }];
  });
  const edge = MAP.left + MAP.across;
  let y = 0;
  for (const { number, outline, middle } of boxes.sort((a, b) => a.middle - b.middle)) {
    y = Math.max(middle, y + LINE_HEIGHT);
    addSvg(svg, "rect", "", { ...outline, class: "box" });
    addSvg(svg, "path", "", { d: `M${outline.x + outline.width} ${middle}H${edge}L${edge + 14} ${y}`, class: "leader" });
    addSvg(svg, "text", number, { x: edge + 17, y: y + 4, class: "mark" });
  }
  return y;
}

function drawHeatMap(parent, map, findings) {
  const down = Math.max(MAP.lowest, Math.min(MAP.highest, MAP.across * map.size[0] / map.size[1]));
  // A short last cell is drawn as large as the rest, since a tail is where errors tend to be.
  const cell = [down / map.rows.length, MAP.across / map.rows[0].length];
  const tiles = map.tile ? `; tiles are ${map.tile.join("×")}` : "";
  const svg = addFigure(parent, MAP.top + down + 8, `${map.name}: the worst error ÷ limit in each ${map.cell.join("×")} cell${tiles}.`);
  const cells = addSvg(svg, "g", "", { class: "cells" });
  map.rows.forEach((line, row) => {
    for (const run of line.matchAll(/(\d)\1*/g)) {
      const corner = { x: MAP.left + run.index * cell[1], y: MAP.top + row * cell[0] };
      addSvg(cells, "rect", "", { ...corner, width: run[0].length * cell[1], height: cell[0], class: `d${run[1]}` });
    }
  });
  drawGrid(svg, map, cell, down);
  const lastNumber = drawFindings(svg, map, cell, findings);
  svg.viewBox.baseVal.height = Math.max(svg.viewBox.baseVal.height, lastNumber + 8);
}

function drawHistogram(parent, map) {
  const total = map.histogram.reduce((sum, count) => sum + count, 0);
  const size = map.size[0] * map.size[1];
  const scope = total < size ? `A sample of ${total} of the ${size} elements, which can miss the wrong ones,` : `All ${counted(size, "element")}`;
  const floor = 80;
  const svg = addFigure(parent, floor + 22, `${scope} by error ÷ limit, on a log scale. Right of the line is wrong.`);
  const step = FIGURE_WIDTH / DECADES.length;
  const scale = (floor - 16) / Math.log10(Math.max(1, ...map.histogram) + 1);
  map.histogram.forEach((count, decade) => {
    const height = scale * Math.log10(count + 1);
    const centred = { x: (decade + .5) * step, "text-anchor": "middle" };
    // The strip below the floor makes the histogram the map's legend, even where a count is zero.
    addSvg(svg, "rect", "", { x: decade * step + 3, y: floor - height, width: step - 6, height: height + 4, class: `bar d${decade}` });
    addSvg(svg, "text", count >= 1e6 ? count.toExponential(1) : count || "", { ...centred, y: floor - height - 4 });
    addSvg(svg, "text", DECADES[decade], { ...centred, y: floor + 18 });
  });
  addSvg(svg, "path", "", { d: `M${DECADES_WITHIN_LIMIT * step} 0v${floor + 20}`, class: "rule core" });
}
