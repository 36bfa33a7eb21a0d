// The exports of `seasoned/memory`.
export { InputError } from '../core/errors.js';
export { type Instructions, type Rule, withInstructions } from '../core/instructions.js';
export type { Embedder, Message, Model } from '../core/model.js';
export { toModel } from '../models/open.js';
export { openMemory } from './open.js';
export { redact } from './privacy/redact.js';
export type { MemoryPreset, MemorySettings } from './settings.js';
export type * from './types.js';
export type { Fate, Version } from './versions/types.js';
