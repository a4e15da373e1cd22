package audit

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIdentifiersAreExtractedFromSpanNames(t *testing.T) {
	for _, name := range []string{
		"tools", "LangGraph", "call_model", "__start__", "node_2", "ChatOpenAI", "FunctionAgent.run", "claude_code.interaction", "support-triage", "Agent workflow",
	} {
		assert.Equal(t, name, extractIdentifier(name))
		assert.Equal(t, strings.TrimPrefix(name, "Agent workflow"), extractIdentifier("execute_task "+name))
	}
}

func TestUserDataIsNotAnIdentifier(t *testing.T) {
	for kind, names := range map[string][]string{
		"text":     {"", "_", "Cancel my order", "Jane Doe", "why?", "Thanks.", "hello\n", "a\tb", "取消我的订单", "café", `{"q":1}`, "Agent workflow for Jane"},
		"slug":     {"what_is_my_account_balance", "whatIsMyAccountBalance", "reset-my-bank-password", "pleasecancelmyorder", strings.Repeat("a", 5000)},
		"email":    {"jane@example.com", "jane_doe@example", "jane.doe", "Jane.Doe"},
		"location": {"https://example.com/a?q=secret", "search?q=secret", "/users/jane", "example.com", "payroll.pdf", `C:\Users`, "192.0.2.1", "user:jane", "user=jane"},
		"number":   {"4111111111111111", "42", "order_12345", "ssn-078-05-1120", "tel_55_51_23", "+15551234567"},
		"key":      {"sk-proj-a1B2c3D4e5", "xKqPzLmWvRtY", "AKIAIOSFODNN7EXAMPLE", "e6618247-c1c4-8231-c191-5259462863f7", "deadbeefdeadbeefdeadbeef"},
	} {
		for _, name := range names {
			for _, prefix := range []string{"", "execute_task ", "workflow ", "ask "} {
				assert.Empty(t, extractIdentifier(prefix+name), "%s: %q", kind, prefix+name)
			}
		}
	}
}
