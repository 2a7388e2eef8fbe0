package ids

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
func (d Definition) Shard(value int64, _ ShardKey) int64 { return value }

func (d Definition) validateShards() error {
	if d.Shards != 0 {
		return ErrInvalid.Errorf("this build has no shards")
	}
	return nil
}
