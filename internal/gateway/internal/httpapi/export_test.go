package httpapi

// Operations lists the routes under /v1, each as "METHOD path".
func Operations() (list []string) {
	for _, o := range operations {
		list = append(list, o.method+" "+o.path)
	}
	return list
}
