package client

// LimitHandles lowers the number of handles that a new client retains.
func (c *Client) LimitHandles(limit int) { c.handles = newHandleCache(limit) }

// LiveHandles returns the number of handles that have not been garbage collected.
func (c *Client) LiveHandles() int {
	c.handles.mu.RLock()
	defer c.handles.mu.RUnlock()
	return len(c.handles.byKey)
}
