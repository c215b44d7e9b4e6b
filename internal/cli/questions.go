package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mcp-agent-proxy/internal/app"
	"mcp-agent-proxy/internal/proc"
	"mcp-agent-proxy/internal/question"
	"mcp-agent-proxy/internal/run/desk"
	"mcp-agent-proxy/internal/task"
)

// maxListedQuestions bounds what one command prints.
const maxListedQuestions = 100

const aboutQuestionID = "ID is a question's, or a run's if that has one open question. The first answer counts, wherever it is given."

// questionCommands are the subcommands of runs that list and answer questions.
func questionCommands(c *cli) []*cobra.Command {
	approve := replyCommand(c, question.Approve, &cobra.Command{
		Use:   "approve ID",
		Short: "Say yes to a run's question",
		Example: `  mcp-agent-proxy runs approve RUN_ID
  mcp-agent-proxy runs approve RUN_ID --always`,
	})
	approve.Flags().Bool("always", false, "give these rights to every run in the project, until 'runs revoke'")
	deny := replyCommand(c, question.Deny, &cobra.Command{
		Use:     "deny ID",
		Short:   "Say no to a run's question",
		Example: "  mcp-agent-proxy runs deny RUN_ID",
	})
	answer := replyCommand(c, question.Say, &cobra.Command{
		Use:   "answer ID TEXT",
		Short: "Answer a run's question with text, or with JSON if it has a schema",
		Example: `  mcp-agent-proxy runs answer RUN_ID "Use the staging database."
  mcp-agent-proxy runs answer RUN_ID '{"name": "Ada", "admin": false}'`,
	})
	return []*cobra.Command{runsQuestionsCommand(c), approve, deny, answer}
}

func replyCommand(c *cli, verb question.Verb, cmd *cobra.Command) *cobra.Command {
	cmd.Long = cmd.Short + ".\n\n" + aboutQuestionID
	cmd.ValidArgsFunction = firstArg(c.completeRuns(isRunning))
	cmd.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case verb == question.Say && len(args) != 2:
			return usagef("give an id and then the answer, in quotes; 'mcp-agent-proxy runs questions' shows the ids")
		case verb != question.Say && len(args) != 1, args[0] == "":
			return usagef("give one id; 'mcp-agent-proxy runs questions' shows them")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		reply := question.Reply{Verb: verb, Text: strings.Join(args[1:], "")}
		if always, _ := cmd.Flags().GetBool("always"); always { // only approve has the flag
			reply.Verb = question.ApproveAlways
		}
		return c.withApp(func(a *app.App) error { return replyAndPrint(cmd.Context(), c, a, args[0], reply) })
	}
	return cmd
}

func replyAndPrint(ctx context.Context, c *cli, a *app.App, id string, reply question.Reply) error {
	if proc.IsOurs(os.Environ()) {
		return errors.New("only a person can answer, and this process was started by a run or a server of the proxy; use a terminal of your own")
	}
	open, total, err := a.Engine.Questions.Open(ctx, terminal, id, maxListedQuestions)
	switch {
	case err != nil:
		return err
	case len(open) == 0:
		return fmt.Errorf("%q has no open question: it may have been answered or have expired; see those that are open with: %s", task.Clip(id, 100), c.commandLine("runs", "questions"))
	case total > 1:
		return fmt.Errorf("that run has %d open questions; give the id of one:\n\n%s", total, describeQuestions(c, open))
	}
	q := open[0]
	if err := a.Engine.Questions.Reply(ctx, terminal, q.ID, reply); err != nil {
		return err
	}
	if c.json {
		return printJSON(q)
	}
	done := map[question.Verb]string{question.Approve: "Approved", question.ApproveAlways: "Approved for always", question.Deny: "Denied", question.Say: "Answered"}
	text := done[reply.Verb] + ":\n" + indent(q.Text())
	if row, err := a.Engine.Reports.Find(ctx, terminal, q.RootID); err == nil && row.Status == task.Interrupted {
		text += "\nThe run is interrupted. To go on: " + c.commandLine("runs", "resume", q.RootID)
	}
	return printText(text)
}

func runsQuestionsCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:               "questions [RUN_ID]",
		Short:             "Show the questions that wait for an answer",
		Example:           "  mcp-agent-proxy runs questions",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArg(c.completeRuns(isRunning)),
		RunE: func(cmd *cobra.Command, args []string) error {
			return c.withApp(func(a *app.App) error {
				open, total, err := a.Engine.Questions.Open(cmd.Context(), terminal, strings.Join(args, ""), maxListedQuestions)
				if total > maxListedQuestions {
					defer c.stderr.printf("These are the oldest of %d.", total)
				}
				switch {
				case err != nil:
					return err
				case c.json:
					return printJSON(append([]desk.Open{}, open...))
				case len(open) == 0:
					return printText("No question is open.")
				}
				return printText(describeQuestions(c, open))
			})
		},
	}
}

func describeQuestions(c *cli, open []desk.Open) string {
	var paragraphs []string
	for _, q := range open {
		heading := fmt.Sprintf("Question %s, of the run %s, until %s", q.ID, q.RootID, q.Expires.Local().Format(time.DateTime))
		paragraphs = append(paragraphs, heading+"\n"+describeQuestion(q.Question)+"\nTo answer: "+answerCommands(c, q))
	}
	return strings.Join(paragraphs, "\n\n")
}

// describeQuestion indents what others wrote, so that it cannot pass for the lines around it.
func describeQuestion(q question.Question) string {
	text := q.Text()
	if q.Schema != nil && !q.TakesYesOrNo() {
		text += "\nThe answer must be " + q.Expected()
	}
	return indent(text)
}
