// A canvas takes a colour as a colour and nothing else, where SVG would fetch one that is a `url()`.
import type { Scenery, Shape } from '../../src/core/domain.js';

const LONGEST_SIDE = 1400;
const FOR_UNKNOWN_COLOUR = '#888';

type Images = ReadonlyMap<Shape, ImageBitmap | undefined>;

function paintShape(pen: CanvasRenderingContext2D, shape: Shape, images: Images): void {
  if (shape.kind === 'image') {
    const image = images.get(shape);
    if (image) pen.drawImage(image, 0, 0, shape.width, shape.height);
    return;
  }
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

function paintAll(canvas: HTMLCanvasElement, scenery: Scenery, frame: readonly Shape[], images: Images): void {
  const { follow } = scenery;
  const [width, height] = [follow ?? scenery.width, follow ?? scenery.height];
  const exact = (follow ? LONGEST_SIDE / 2 : LONGEST_SIDE) / Math.max(width, height);
  // Whole pixels leave no seams between a grid's cells.
  const scale = Math.floor(exact) || exact;
  // Setting its size also clears it.
  canvas.width = Math.ceil(width * scale);
  canvas.height = Math.ceil(height * scale);
  const pen = canvas.getContext('2d');
  if (!pen) return;
  pen.scale(scale, scale);
  const followed = frame.at(-1);
  if (follow && followed && 'x' in followed) {
    // Most of the view is ahead of it.
    pen.translate(width / 2, height * 0.8);
    pen.rotate(-Math.PI / 2 - (followed.kind === 'rect' ? (followed.angle ?? 0) : 0));
    pen.translate(-followed.x, -followed.y);
  }
  pen.lineJoin = 'round';
  pen.fillStyle = FOR_UNKNOWN_COLOUR;
  pen.strokeStyle = FOR_UNKNOWN_COLOUR;
  for (const shape of [...scenery.shapes, ...frame]) paintShape(pen, shape, images);
}

/** It is decoded from its bytes, so it can name nothing to fetch. One that is damaged is left out. */
async function decode(png: string): Promise<ImageBitmap | undefined> {
  try {
    return await createImageBitmap(new Blob([Uint8Array.from(atob(png), (byte) => byte.charCodeAt(0))]));
  } catch {
    return undefined;
  }
}

let asked = 0;
/** The turn of what each canvas shows, so that a frame that was slow to decode does not cover a later one. */
const shown = new WeakMap<HTMLCanvasElement, number>();

/** The canvas keeps its last picture until any images of this one are ready. */
export function paint(canvas: HTMLCanvasElement, scenery: Scenery, frame: readonly Shape[]): void {
  const turn = ++asked;
  function show(images: Images): void {
    if (turn > (shown.get(canvas) ?? 0)) {
      shown.set(canvas, turn);
      paintAll(canvas, scenery, frame, images);
    }
    for (const image of images.values()) image?.close();
  }
  const decoding = [...scenery.shapes, ...frame].flatMap((shape) =>
    shape.kind === 'image' ? decode(shape.png).then((image) => [shape, image] as const) : [],
  );
  if (decoding.length === 0) show(new Map());
  else void Promise.all(decoding).then((images) => show(new Map(images)));
}
