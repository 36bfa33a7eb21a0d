import { at, clamp } from '../../../core/arrays.js';
import type { Scenery, Shape } from '../../../core/domain.js';
import { CAR, LANE_WIDTH } from './car.js';
import type { RouteLevel } from './level.js';
import type { Colour } from './traffic.js';

const MARGIN = 12;
const LIGHTS = { green: '#2f9e44', yellow: '#e6a700', red: '#d1495b' };

interface Spot {
  along: number;
  offset: number;
  heading?: number;
}

const rounded = (value: number): number => Math.round(value * 100) / 100;

/** Lays a road out in the plane. The physics needs none of this, as it works in the road's own coordinates. */
export class RoadPicture {
  readonly scenery: Scenery;
  /** The centre of the car's lane, a metre at a time. */
  readonly #line = [{ x: 0, y: 0, angle: 0 }];

  constructor(road: RouteLevel['road']) {
    let end = 0;
    for (const { length, bend } of road) {
      for (end += length; this.#line.length <= end + 1; ) {
        const { x, y, angle } = at(this.#line, this.#line.length - 1);
        this.#line.push({ x: x + Math.cos(angle), y: y + Math.sin(angle), angle: angle - bend });
      }
    }
    const extent = (axis: 'x' | 'y'): number => {
      const least = Math.min(...this.#line.map((point) => point[axis]));
      for (const point of this.#line) point[axis] += MARGIN - least;
      return Math.ceil(Math.max(...this.#line.map((point) => point[axis])) + MARGIN);
    };
    const size = { width: extent('x'), height: extent('y') };
    const points = this.#line.flatMap((_, along): [number, number][] => {
      const { x, y } = this.#placed({ along, offset: LANE_WIDTH / 2 });
      return along % 2 === 0 ? [[x, y]] : [];
    });
    const stripe = (width: number, colour: string): Shape => ({ kind: 'line', points, width, colour });
    this.scenery = { ...size, shapes: [stripe(2 * LANE_WIDTH + 1, '#7b8495'), stripe(0.25, '#ffffff')] };
  }

  car(spot: Spot, colour: string): Shape {
    return { kind: 'rect', ...this.#placed(spot), width: CAR.length, height: CAR.width, colour };
  }

  walker(spot: Spot): Shape {
    const { x, y } = this.#placed(spot);
    return { kind: 'circle', x, y, radius: 0.8, colour: '#8e5bd6' };
  }

  light(along: number, colour: Colour): Shape {
    return {
      kind: 'rect',
      ...this.#placed({ along, offset: 0 }),
      width: 1,
      height: LANE_WIDTH,
      colour: LIGHTS[colour],
    };
  }

  #placed({ along, offset, heading = 0 }: Spot): { x: number; y: number; angle: number } {
    const metre = clamp(Math.floor(along), 0, this.#line.length - 1);
    const { x, y, angle } = at(this.#line, metre);
    const [cos, sin, past] = [Math.cos(angle), Math.sin(angle), along - metre];
    return {
      x: rounded(x + past * cos + offset * sin),
      y: rounded(y + past * sin - offset * cos),
      angle: rounded(angle - heading),
    };
  }
}
