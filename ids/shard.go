package ids

// MaxShards bounds [Definition.Shards].
const MaxShards = 1 << 16

// ShardKey chooses the shard of an ID: with N shards, the ID equals the key modulo N.
type ShardKey int64

// NoShardKey stands for no key. Such IDs go round the shards.
const NoShardKey ShardKey = -1

// CheckShardKey reports why an ID cannot be taken with a key that a caller has given.
func (d Definition) CheckShardKey(key int64) error {
	switch {
	case d.Shards == 0:
		return ErrInvalid.Errorf("sequence %q has no shards: leave the shard key out", d.Name)
	case key < 0:
		return ErrInvalid.Errorf("shard key %d is negative, and languages disagree on its remainder: use 0 or more", key)
	}
	return nil
}

// Shard returns the ID that a value of a counter's range stands for. Without shards that is the
// value itself.
//
// With N shards, each value is a multiple of N and owns the N IDs from there on, of which it
// issues one. So IDs are unique and rise with the values, whatever their keys are.
func (d Definition) Shard(value int64, key ShardKey) int64 {
	switch {
	case d.Shards == 0:
		return value
	case key < 0:
		return value + value/d.Shards%d.Shards
	}
	return value + int64(key)%d.Shards
}

// Unshard is the inverse of [Definition.Shard].
func (d Definition) Unshard(id int64) (value int64) { return id - id%max(1, d.Shards) }

// LastID returns the highest ID that the value at p can stand for. p must be below the capacity.
func (d Definition) LastID(p Position) int64 { return d.Value(p) + max(1, d.Shards) - 1 }

func (d Definition) validateShards() error {
	sequence := d.Snowflake.Layout.sequence
	switch {
	case d.Shards == 0:
		return nil
	case d.Shards < 2 || d.Shards > MaxShards:
		return ErrInvalid.Errorf("the number of shards must be from 2 to %d, not %d", MaxShards, d.Shards)
	case d.Kind != Counter && d.Kind != Snowflake:
		return ErrInvalid.Errorf("a %v sequence cannot have shards: only a counter or a Snowflake sequence can", d.Kind)
	case d.Mode == Gapless:
		return ErrInvalid.Errorf("a gapless sequence cannot have shards, since an ID skips those of the other shards: use unique or ordered")
	case d.HasSeries():
		return ErrInvalid.Errorf("a sequence that resets or is scoped cannot have shards")
	case d.TextFormat != "":
		return ErrInvalid.Errorf("a sequence with a format cannot have shards, since the format would hide an ID's remainder: use a prefix")
	case d.Increment != 1:
		return ErrInvalid.Errorf("a sequence with shards takes its step from them, so its increment must be 1, not %d", d.Increment)
	case d.Kind == Counter && d.Start <= d.Max && d.Capacity() == 0:
		return ErrInvalid.Errorf("start %d and max %d leave no room for %d shards: each ID needs that many numbers, from a multiple of it on", d.Start, d.Max, d.Shards)
	case d.Kind == Snowflake && d.Shards > sequence.size():
		return ErrInvalid.Errorf("the layout %s has %d sequence values in a tick, too few for %d shards: use fewer shards, or a wider sequence field",
			d.Snowflake.Layout.fields, sequence.size(), d.Shards)
	case d.Kind == Snowflake && sequence.shift != 0 && d.Shards%2 == 0:
		return ErrInvalid.Errorf("in the layout %s the lowest bits are not the sequence field, so a generator cannot choose an ID's remainder modulo %d: "+
			"use an odd number of shards, or a layout that ends with sequence", d.Snowflake.Layout.fields, d.Shards)
	}
	return nil
}

// sequenceFor returns the lowest sequence value, from p.Sequence on, that puts the ID of p in a
// shard. It may lie past the field. shards must suit the layout; see validateShards.
func (l *Layout) sequenceFor(p Parts, shard, shards int64) int64 {
	from := p.Sequence
	p.Sequence = 0
	// A sequence value adds itself × 2^shift to the ID. So take what the ID lacks, and halve it
	// shift times modulo shards, which is odd unless shift is 0.
	wanted := (shard + shards - l.Encode(p)%shards) % shards
	for range l.sequence.shift {
		wanted = (wanted + wanted%2*shards) / 2
	}
	return from + (wanted+shards-from%shards)%shards
}
