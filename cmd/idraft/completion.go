package main

import "github.com/spf13/cobra"

// addCompletion brings cobra's completion command in line with the others.
func addCompletion(root *cobra.Command) {
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	examples := map[string]string{
		"bash":       "  source <(idraft completion bash)",
		"fish":       "  idraft completion fish | source",
		"powershell": "  idraft completion powershell | Out-String | Invoke-Expression",
		"zsh":        "  source <(idraft completion zsh)",
	}
	group(completion).Example = examples["bash"]
	for _, shell := range completion.Commands() {
		shell.Example = examples[shell.Name()]
	}
}

// completeWords offers words as the values of a flag.
func completeWords(cmd *cobra.Command, flag string, words ...string) {
	complete(cmd, flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// completeDirectories offers directories as the values of a flag.
func completeDirectories(cmd *cobra.Command, flag string) {
	complete(cmd, flag, cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
}

func complete(cmd *cobra.Command, flag string, offer cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, offer); err != nil {
		panic(err) // the flag is misspelt in the source
	}
}
