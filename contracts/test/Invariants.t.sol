// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Datasets} from "../src/Datasets.sol";
import {Jobs} from "../src/Jobs.sol";
import {Blocks} from "../src/Blocks.sol";
import {Block, Budget, Cost, SignedSettlement, Terms} from "../src/Records.sol";
import {Settlements} from "../src/Settlements.sol";
import {Consortium} from "./Consortium.sol";

/// @dev Acts at random, and keeps books of its own. They say which calls must be refused, and why.
contract Actors is Consortium {
    uint256 private constant PROVIDERS = 5;

    bytes[] private _terms;
    mapping(bytes32 job => bool) private _ended;
    mapping(bytes32 job => mapping(uint256 seat => bool)) private _settled;
    uint64[PROVIDERS] private _spent;
    uint64 private _quorums;

    constructor() {
        found(PROVIDERS, "one");
        openJob(2, 10);
    }

    function openJob(uint8 seats, uint8 cost) public {
        Terms memory terms = draft(1 + seats % PROVIDERS);
        terms.cost = Cost(cost, cost);
        for (uint256 i = 0; i < terms.seats.length; ++i) {
            if (_spent[i] + cost > LIMIT) return open(terms, Datasets.BudgetExceeded.selector);
        }
        open(terms, 0);
        _terms.push(abi.encode(terms));
        for (uint256 i = 0; i < terms.seats.length; ++i) {
            _spent[i] += cost;
        }
    }

    function openAgain(uint8 job) external {
        open(_job(job), Jobs.JobExists.selector);
    }

    function charge(uint8 seat, uint8 cost) external {
        seat %= uint8(PROVIDERS);
        bool fits = _spent[seat] + cost <= LIMIT;
        next(provider(seat), fits ? bytes4(0) : Datasets.BudgetExceeded.selector);
        assay.charge(bytes32(uint256(seat) + 1), 0, Cost(cost, cost));
        if (fits) _spent[seat] += cost;
    }

    /// @dev Each ballot picks a voter, and one in four is signed for another job or deployment.
    function commitBlock(uint8 job, uint8[10] memory ballots) external {
        Terms memory terms = _job(job);
        bytes[] memory signed = new bytes[](ballots.length);
        bool[PROVIDERS] memory voted;
        uint256 distinct = 0;
        for (uint256 i = 0; i < ballots.length; ++i) {
            (uint256 voter, uint256 fault) = (ballots[i] % PROVIDERS, ballots[i] / 32);
            signed[i] = _vote(terms, voter, fault);
            if (fault < 6 && voter < terms.seats.length && !voted[voter]) {
                voted[voter] = true;
                ++distinct;
            }
        }
        bytes4 refusal = 3 * distinct > 2 * terms.seats.length ? bytes4(0) : Blocks.NoQuorum.selector;
        if (_ended[terms.job]) refusal = Settlements.JobNotOpen.selector;
        commit(0, terms, result(terms), signed, refusal);
        if (refusal == 0) (_ended[terms.job], _quorums) = (true, _quorums + 1);
    }

    function closeJob(uint8 job) external {
        Terms memory terms = _job(job);
        next(HUB, _ended[terms.job] ? Settlements.JobNotOpen.selector : bytes4(0));
        assay.close(terms, "cancelled", new SignedSettlement[](0));
        _ended[terms.job] = true;
    }

    function settleSeat(uint8 job, uint8 seat, uint8 amount) external {
        Terms memory terms = _job(job);
        seat %= uint8(PROVIDERS);
        SignedSettlement memory signed = settlement(terms, seat, amount);
        bool holds = seat < terms.seats.length && amount <= terms.cost.mu2 && !_settled[terms.job][seat];
        bytes4 refusal = holds ? bytes4(0) : Settlements.BadSettlement.selector;
        next(STRANGER, refusal);
        assay.settle(terms, signed);
        if (refusal != 0) return;
        _settled[terms.job][seat] = true;
        _spent[seat] -= terms.cost.mu2 - amount;
    }

    function spendingIsAsBooked() external view returns (bool) {
        for (uint256 i = 0; i < PROVIDERS; ++i) {
            (,,, Budget[] memory budgets) = assay.dataset(bytes32(i + 1));
            Cost memory found_ = budgets[0].spent;
            if (found_.mu2 > LIMIT || found_.mu2 != _spent[i] || found_.delta != _spent[i]) return false;
        }
        return true;
    }

    function blocksEqualQuorums() external view returns (bool) {
        return assay.height() == _quorums;
    }

    function _vote(Terms memory terms, uint256 voter, uint256 fault) private returns (bytes memory signature) {
        Block memory block_ = result(terms);
        if (fault == 6) block_.job = bytes32(uint256(block_.job) + 1);
        if (fault == 7) salt = "two";
        signature = sign(voter, hasher.ofBlock(block_));
        salt = "one";
    }

    function _job(uint8 job) private view returns (Terms memory) {
        return abi.decode(_terms[job % _terms.length], (Terms));
    }
}

contract InvariantsTest {
    Actors private _actors;

    function setUp() public {
        _actors = new Actors();
    }

    function targetContracts() external view returns (address[] memory targets) {
        targets = new address[](1);
        targets[0] = address(_actors);
    }

    function invariant_SpendingIsExactAndNeverPassesTheLimit() public view {
        assert(_actors.spendingIsAsBooked());
    }

    function invariant_EveryBlockHadAQuorumOfItsOwnDistinctVotes() public view {
        assert(_actors.blocksEqualQuorums());
    }
}
