// A canvas takes a colour as a colour and nothing else, where SVG would fetch one that is a `url()`.
import type { Scenery, Shape } from '../../src/core/domain.js';

const LONGEST_SIDE = 1400;
const FOR_UNKNOWN_COLOUR = '#888';

function paintShape(pen: CanvasRenderingContext2D, shape: Shape): void {
  pen.save();
  pen.fillStyle = shape.colour;
  pen.strokeStyle = shape.colour;
  pen.beginPath();
  if (shape.kind === 'line') {
    for (const [x, y] of shape.points) pen.lineTo(x, y);
    pen.lineWidth = shape.width;
    pen.stroke();
  } else if (shape.kind === 'circle') {
    pen.arc(shape.x, shape.y, Math.abs(shape.radius), 0, 2 * Math.PI);
    pen.fill();
  } else {
    pen.translate(shape.x, shape.y);
    pen.rotate(shape.angle ?? 0);
    pen.fillRect(-shape.width / 2, -shape.height / 2, shape.width, shape.height);
  }
  pen.restore();
}

export function paint(canvas: HTMLCanvasElement, scenery: Scenery, frame: readonly Shape[]): void {
  const exact = LONGEST_SIDE / Math.max(scenery.width, scenery.height);
  // Whole pixels leave no seams between a grid's cells.
  const scale = Math.floor(exact) || exact;
  // Setting its size also clears it.
  canvas.width = Math.ceil(scenery.width * scale);
  canvas.height = Math.ceil(scenery.height * scale);
  const pen = canvas.getContext('2d');
  if (!pen) return;
  pen.scale(scale, scale);
  pen.lineJoin = 'round';
  pen.fillStyle = FOR_UNKNOWN_COLOUR;
  pen.strokeStyle = FOR_UNKNOWN_COLOUR;
  for (const shape of [...scenery.shapes, ...frame]) paintShape(pen, shape);
}
