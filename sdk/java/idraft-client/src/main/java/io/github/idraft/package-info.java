/**
 * The Java client of idraft. Begin at {@link io.github.idraft.IdraftClient}.
 *
 * <p>The client gets IDs by one call, {@code IDService.Draw}. The nodes mint, scramble and format, so the client knows
 * nothing of a sequence but what the replies say.
 *
 * <p>A {@code Sequence} takes the IDs of a unique sequence from its {@code Runway}, a queue of replies of which the
 * front is open as a {@code Block}. Any other call goes straight to its {@code Series}, which checks each reply and
 * keeps the backwards alarm. {@code Failover} repeats a call on node after node until it has an outcome, and
 * {@code Detector} tells it early when a node has gone silent.
 *
 * <p>No retry can repeat an ID. A failed attempt may have been granted some, but its reply is never read, so they are a
 * gap. On a gapless sequence all the attempts of a call carry one key, for which the cluster repeats its first answer.
 */
package io.github.idraft;
