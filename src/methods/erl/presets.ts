import type { z } from 'zod';
import type { Preset } from '../../runs/method.js';
import type { erlSettings } from './settings.js';

const model = 'Qwen/Qwen3-4B-Instruct-2507';
const evaluation = { evalTemperature: 0.7, evalTopP: 0.8, evalTopK: 20, evalSamples: 4 };
const limits = { contextTokens: 16_384, maxTokens: 2048 };
const environments = {
  'frozen-lake': { reasoning: true },
  sokoban: { reasoning: true },
  hotpotqa: { boxedOnly: true },
};

export const presets: Record<string, Preset<z.input<typeof erlSettings>>> = {
  paper: {
    description: "The paper's settings, which train every weight of a 4B model. Not run at that scale",
    model,
    settings: { prompts: 'full', tasksPerStep: 64, rowsPerUpdate: 256, memorySlots: 1024, learningRate: 1e-6 },
    runSettings: { ...evaluation, ...limits, finetune: 'full', validateEvery: 5, validationTasks: 100 },
    environments,
  },
  'single-gpu': {
    description: "The paper's model with LoRA and smaller steps. Not run at that scale",
    model,
    settings: { prompts: 'full', tasksPerStep: 8, memorySlots: 32, learningRate: 2e-5 },
    runSettings: { ...evaluation, ...limits, loraRank: 32, loraAlpha: 32 },
    environments,
  },
  workshop: {
    description: 'For a small model that was warm-started on workshop',
    settings: { learningRate: 6e-4 },
    runSettings: { validateEvery: 0 },
    environments: { workshop: { heldOut: 'tasks' } },
    budget: { tokens: 42_000 },
  },
};
